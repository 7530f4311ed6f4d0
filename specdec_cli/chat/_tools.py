"""Tools as requests offer them, in the one shape that templates expect."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, StrictStr

from specdec_cli._errors import BadInput
from specdec_cli._validation import Fields

_EXAMPLE = '{"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}'


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"[\w.:/-]{1,128}", name):
        raise ValueError("may hold letters, digits and `_.:/-`, up to 128 of them.")
    return name


class _Function(Fields):
    name: Annotated[StrictStr, AfterValidator(_checked_name)]
    parameters: dict[Any, Any] = {}


def parse_tools(data: object, where: str) -> list[dict[str, Any]]:
    if not isinstance(data, list):
        raise BadInput(f"{where} should be a list such as [{_EXAMPLE}].")
    tools = [_tool(item, f"{where}, item {number}") for number, item in enumerate(data, start=1)]
    if len({tool["function"]["name"] for tool in tools}) < len(tools):
        raise BadInput(f"{where} has two tools of one name. Keep only one.")
    return tools


def _tool(item: object, where: str) -> dict[str, Any]:
    """Also takes the function alone, as OpenAI's older `functions` and Anthropic write it."""
    function = item.get("function", item) if isinstance(item, dict) else item
    if isinstance(function, dict):  # The keys keep their order, since templates print them.
        function = {
            "parameters" if key == "input_schema" else key: value
            for key, value in function.items()
            if value is not None and key != "type"
        }
    try:
        _Function.read(function)
    except BadInput as error:
        raise BadInput(f"{where}: {error} It should be a function such as {_EXAMPLE}.") from None
    return {"type": "function", "function": function}


def parse_tool_choice(value: object, where: str) -> str | dict[str, Any]:
    """Takes the forms of OpenAI's two APIs and of Anthropic's."""
    match value:
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            return {"type": "function", "function": {"name": name}}
        case {"type": str(word)} | str(word) if word in ("auto", "none", "required", "any"):
            return "required" if word == "any" else word
    raise BadInput(
        f"{where} should be auto, none, required, or "
        '{"type": "function", "function": {"name": "..."}}.'
    )
