"""Conversations as the OpenAI chat API writes them."""

import json
from collections.abc import Sequence
from types import UnionType
from typing import Annotated, Any, NoReturn

from pydantic import PlainValidator, StrictStr, ValidationInfo, field_validator

from specdec_cli._errors import BadInput
from specdec_cli._validation import EMPTY, Fields, Items

Message = dict[str, Any]

MAX_NESTING = 32
# Templates skip a role that they do not know, so a misspelt one would vanish unnoticed.
_ROLES = ("system", "user", "assistant", "tool", "ipython")
_OTHER_NAMES = {
    "developer": "system",
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "model", "ai"), "assistant"),
    **dict.fromkeys(("function", "observation"), "tool"),
}
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
EXAMPLE = '{"role": "user", "content": "Hello"}'
_ONLY_TEXT = "Images, audio and files cannot be read"


def parse_messages(data: object, where: str) -> list[Message]:
    """Check a decoded conversation. Keys beside `role` and `content` are kept for the template."""
    if not isinstance(data, list) or not data:
        raise BadInput(f"{where}: expected a list of one or more messages, such as [{EXAMPLE}].")
    messages = [
        _parse_message(item, f"{where}, message {number}")
        for number, item in enumerate(data, start=1)
    ]
    if not any(each["content"].strip() or "tool_calls" in each for each in messages):
        raise BadInput(f"{where}: every message is blank. Give at least one some content.")
    return messages


def unfinished_turn(messages: Sequence[Message]) -> Message | None:
    """The assistant's turn that a conversation ends in, which the answer is to continue."""
    if messages and messages[-1]["role"] == "assistant" and not messages[-1].get("tool_calls"):
        return messages[-1]
    return None


def with_answer(messages: Sequence[Message], answer: Message) -> list[Message]:
    """The history once `answer` has been given. It takes the place of a turn that it finished."""
    return [*(messages[:-1] if unfinished_turn(messages) else messages), answer]


def reasoning_of(message: Message) -> str:
    texts = (message.get(key) for key in REASONING_KEYS)
    return next((text for text in texts if isinstance(text, str) and text), "")


def _parse_message(item: object, where: str) -> Message:
    if not isinstance(item, dict):
        raise BadInput(f"{where}: expected an object such as {EXAMPLE}.")
    check_values(item, where)
    message = _in_usual_form(_with_known_keys(item, where))
    for key in ("role", "content"):
        if key not in message:
            raise BadInput(f'{where} has no "{key}". Write it like {EXAMPLE}.')
    try:
        checked = _Message.read(message)
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    calls = {"tool_calls": [call.plain() for call in checked.tool_calls]}
    message |= {"role": checked.role, "content": checked.content}
    return message | calls if checked.tool_calls else message


def _with_known_keys(item: dict[str, Any], where: str) -> dict[str, Any]:
    """Forgives capitals, and takes ShareGPT's names."""
    names = {"from": "role", "value": "content"} if "from" in item and "role" not in item else {}
    known = {}
    for key, value in item.items():
        folded = key.strip().lower()
        name = names.get(key) or (folded if folded in ("role", "content") else key)
        if name in known:
            raise BadInput(f'{where} has "{name}" twice. Keep only one.')
        known[name] = value
    return known


def _in_usual_form(item: dict[str, Any]) -> Message:
    # SDKs write out every field, and templates ask only whether a key is there.
    message = {key: value for key, value in item.items() if value not in EMPTY}
    if calls := message.pop("tool_calls", None) or message.pop("function_call", None):
        message["tool_calls"] = calls if isinstance(calls, list) else [calls]
    content = item.get("content")
    if content in (None, "") and "refusal" in message:
        content = message.pop("refusal")
    if content is None and (calls or reasoning_of(message)):
        content = ""
    return message if content is None else message | {"content": content}


def _known_role(value: object) -> str:
    role = str(value).strip().lower()
    role = _OTHER_NAMES.get(role, role)
    if role not in _ROLES:
        raise ValueError(f"is the unknown role {value!r:.40}. Use one of {', '.join(_ROLES)}.")
    return role


def _joined_parts(value: object) -> str:
    if not isinstance(value, str | list):
        raise ValueError("must be text in quotes, or a list of text parts.")
    return value if isinstance(value, str) else "\n".join(map(_part_text, value))


def _part_text(part: object) -> str:
    match part:
        case str(text) | {"text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
    kind = f" ({part['type']!r:.40})" if isinstance(part, dict) and "type" in part else ""
    raise ValueError(
        f"has a part that is not text{kind}. {_ONLY_TEXT}: keep only parts such as "
        '{"type": "text", "text": "Hello"}.'
    )


def _no_images(value: object) -> NoReturn:
    raise ValueError(f"is not text. {_ONLY_TEXT}: leave it out.")


def _of_types(kinds: type | UnionType, demand: str) -> PlainValidator:
    """For a union, pydantic's own error would name only the first of the types."""

    def validate(value: object) -> object:
        if not isinstance(value, kinds):
            raise ValueError(f"must be {demand}, not {value!r:.40}.")
        return value

    return PlainValidator(validate)


Content = Annotated[str, PlainValidator(_joined_parts)]  # Text, or a list of text parts.
_Id = Annotated[str | int | None, _of_types(str | int, "text")]


class _Function(Fields):
    name: StrictStr
    arguments: Annotated[object, _of_types(str | dict, "an object, or its JSON text")]

    @classmethod
    def reshaped(cls, data: Any) -> Any:
        return data | {"arguments": data.get("arguments") or {}} if isinstance(data, dict) else data


class _ToolCall(Fields):
    id: _Id = None
    function: _Function

    @classmethod
    def reshaped(cls, data: Any) -> Any:
        return {"function": data} | data if isinstance(data, dict) else data

    def plain(self) -> dict[str, Any]:
        identity = {} if self.id is None else {"id": self.id}
        function = {"name": self.function.name, "arguments": self.function.arguments}
        return identity | {"type": "function", "function": function}


class _Message(Fields):
    role: Annotated[str, PlainValidator(_known_role)]
    content: Content
    tool_calls: Items[_ToolCall] = []
    tool_call_id: _Id = None
    images: Annotated[None, PlainValidator(_no_images)] = None  # Ollama's.

    @field_validator("content", mode="before")
    @classmethod
    def _result_as_text(cls, content: object, info: ValidationInfo) -> object:
        """A tool's result may be any JSON, and not only text or content parts."""
        is_text = isinstance(content, str) or (
            isinstance(content, list)
            and all(isinstance(part, dict) and "type" in part for part in content)
        )
        if info.data.get("role") == "tool" and not is_text:
            return json.dumps(content, ensure_ascii=False, default=str)
        return content


def check_values(value: object, where: str, depth: int = 1) -> None:
    if depth > MAX_NESTING:
        raise too_deep(where)
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError as error:
            if "\udc80" <= value[error.start] <= "\udcff":  # A byte that could not be decoded.
                raise BadInput(f"{where} is not valid UTF-8. Save it as UTF-8 text.") from error
            raise BadInput(
                f"{where} holds {value[error.start]!a}, which is half of a character. "
                "Complete it or remove it."
            ) from error
    elif isinstance(value, dict | list):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            check_values(inner, where, depth + 1)


def too_deep(where: str) -> BadInput:
    return BadInput(f"{where} is nested more than {MAX_NESTING} levels deep. Flatten it.")


def listed(keys: Sequence[str], most: int = 8) -> str:
    names = ", ".join(f"`{ascii(key)[1:-1]:.40}`" for key in keys[:most])
    return f"{names} and {len(keys) - most} more" if len(keys) > most else names
