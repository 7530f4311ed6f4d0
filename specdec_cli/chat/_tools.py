"""Tools as requests offer them, in the one shape that templates expect."""

import re
from typing import Any

from specdec_cli._errors import BadInput

_NAME = re.compile(r"[\w.:/-]{1,128}")
_EXAMPLE = '{"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}'


def parse_tools(data: object, where: str) -> list[dict[str, Any]]:
    if not isinstance(data, list):
        raise BadInput(f"{where} should be a list such as [{_EXAMPLE}].")
    tools = [_tool(item, f"{where}, item {number}") for number, item in enumerate(data, start=1)]
    if len({tool["function"]["name"] for tool in tools}) < len(tools):
        raise BadInput(f"{where} has two tools of one name. Keep only one.")
    return tools


def _tool(item: object, where: str) -> dict[str, Any]:
    """Also takes the function alone, as OpenAI's older `functions` and Anthropic write it."""
    function = item.get("function", item) if isinstance(item, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadInput(f"{where} should be a function such as {_EXAMPLE}.")
    if not _NAME.fullmatch(function["name"]):
        raise BadInput(f"{where}: a name may hold letters, digits and `_.:/-`, up to 128 of them.")
    function = {
        "parameters" if key == "input_schema" else key: value
        for key, value in function.items()
        if value is not None and key != "type"
    }
    if not isinstance(function.get("parameters", {}), dict):
        raise BadInput(f"{where}: `parameters` should be a JSON schema.")
    return {"type": "function", "function": function}


def parse_tool_choice(value: object, where: str) -> str | dict[str, Any]:
    if isinstance(value, dict):
        function = value.get("function", value)
        if isinstance(function, dict) and isinstance(function.get("name"), str):
            return {"type": "function", "function": {"name": function["name"]}}
        value = value.get("type")
    if value in ("auto", "none", "required", "any"):
        return "required" if value == "any" else str(value)
    raise BadInput(
        f"{where} should be auto, none, required, or "
        '{"type": "function", "function": {"name": "..."}}.'
    )
