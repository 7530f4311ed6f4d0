"""Messages as the API writes them, turned into what templates read."""

import json
from collections.abc import Sequence
from contextlib import suppress

from specdec_cli._errors import BadInput
from specdec_cli.chat._answer import AnswerReader
from specdec_cli.chat._messages import REASONING_KEYS, Message, check_values, reasoning_of
from specdec_cli.chat._parts import ToolCall
from specdec_cli.chat._thoughts import ThoughtMarkers


def for_template(messages: Sequence[Message], form: ThoughtMarkers | None) -> list[Message]:
    prepared = []
    functions: dict[object, str] = {}
    for message in messages:
        if message["role"] == "assistant":
            message = _with_thought_apart(message, form)
        if "tool_calls" in message:
            message = message | {"tool_calls": list(map(_decoded, message["tool_calls"]))}
            functions |= {
                each.get("id"): each["function"]["name"] for each in message["tool_calls"]
            }
        if message["role"] == "tool" and (name := functions.get(message.get("tool_call_id"))):
            message = {"name": name} | message
        prepared.append(message)
    return prepared


def as_written(turn: Message, form: ThoughtMarkers | None) -> str:
    """An unfinished turn as the model would have written it, with its markers."""
    content, thought = str(turn["content"]), reasoning_of(turn)
    if form is None:
        return content
    if _has_markers(content, form):
        return " " * form.open.startswith(" ") + content.lstrip()
    answer = form.before_content + content if content else ""
    if not thought:
        return answer
    return form.open + form.padding + thought + (form.closing + answer if content else "")


def _with_thought_apart(message: Message, form: ThoughtMarkers | None) -> Message:
    """Clients send back an answer's whole text, and each template has its own key for a thought."""
    if form and _has_markers(message["content"], form):
        reader = AnswerReader(form)
        reader.push(message["content"])
        reader.finish()
        if reader.content or "tool_calls" in message:
            message = message | reader.message()
    thought = reasoning_of(message)
    return message | dict.fromkeys(REASONING_KEYS, thought) if thought else message


def _has_markers(content: str, form: ThoughtMarkers) -> bool:
    starts = [form.open, form.before_content] if form.separate_messages else [form.open]
    return content.lstrip().startswith(tuple(start.lstrip() for start in starts))


def _decoded(call: ToolCall) -> ToolCall:
    """The API has the arguments as JSON text, and templates want the object."""
    arguments = call["function"]["arguments"]
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError, BadInput):
            decoded = json.loads(arguments.strip() or "{}")
            check_values(decoded, "arguments")
            if isinstance(decoded, dict):
                return call | {"function": call["function"] | {"arguments": decoded}}
    return call
