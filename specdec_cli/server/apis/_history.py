"""Tools and turns of Responses and Messages, in the form of the chat API that templates know."""

from collections.abc import Iterable
from typing import Any

from pydantic import AliasChoices, Field

from specdec_cli._errors import BadInput
from specdec_cli._validation import BadKey, Fields
from specdec_cli.chat._messages import Message
from specdec_cli.chat._tools import parse_tools
from specdec_cli.config._body_values import Values


class FunctionTool(Fields):
    HARMLESS = frozenset({"strict", "cache_control", "eager_input_streaming"})

    type: str  # It comes first, so that a tool of another kind is refused as such.
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = Field(
        None, validation_alias=AliasChoices("parameters", "input_schema")
    )


def offered(tools: Iterable[FunctionTool]) -> Values:
    """Returns the `tools` field of a `Request`, if there are any."""
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in tools
    ]
    try:
        return {"tools": parse_tools(functions, "`tools`")} if functions else {}
    except BadInput as error:
        raise BadKey("tools", str(error)) from None


def assistant_turn(pieces: list[Message]) -> Message:
    """Joins thoughts, texts and calls, which these APIs list one by one, into one message."""
    texts = {
        key: "\n\n".join(piece[key] for piece in pieces if piece.get(key))
        for key in ("content", "reasoning_content")
    }
    calls = [call for piece in pieces for call in piece.get("tool_calls", ())]
    return {"role": "assistant", **texts, "tool_calls": calls}
