"""Conversations as the OpenAI chat API writes them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._json import syntax_fault, without_repeats
from specdec_cli.datasets._sources import name_of, read_source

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
_EXAMPLE = '{"role": "user", "content": "Hello"}'


def read_messages(path: Path) -> tuple[list[Message], dict[str, Any]]:
    """A conversation, and the other keys of the request body that it came in."""
    where = name_of(path)
    text = read_source(path, what="messages file")
    if not text.strip():
        raise BadInput(f"{where} is empty. Write a JSON list such as [{_EXAMPLE}].")
    try:
        data = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{where}, line {error.lineno}, column {error.colno}: "
            f"not valid JSON ({syntax_fault(error)}).\n"
            f"Write one list such as [{_EXAMPLE}], or give plain text with --file."
        ) from error
    except ValueError as error:
        raise BadInput(f"{where}: {error}") from error
    except RecursionError as error:
        raise _too_deep(where) from error
    body = data if isinstance(data, dict) and "messages" in data else {"messages": data}
    messages = body.pop("messages")
    return [] if messages == [] else parse_messages(messages, where), body


def parse_messages(data: object, where: str) -> list[Message]:
    """Check a decoded conversation. Keys beside `role` and `content` are kept for the template."""
    if not isinstance(data, list) or not data:
        raise BadInput(f"{where}: expected a list of one or more messages, such as [{_EXAMPLE}].")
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
        raise BadInput(f"{where}: expected an object such as {_EXAMPLE}.")
    check_values(item, where)
    item = _with_known_keys(item, where)
    # SDKs write out every field, and templates ask only whether a key is there.
    message = {key: value for key, value in item.items() if value not in (None, "", [], {})}
    message["role"] = _role(item.get("role"), where)
    if calls := message.pop("tool_calls", None) or message.pop("function_call", None):
        calls = calls if isinstance(calls, list) else [calls]
        message["tool_calls"] = [_tool_call(call, where) for call in calls]
    if not isinstance(message.get("tool_call_id", ""), str | int):
        raise BadInput(f'{where}: "tool_call_id" must be text.')
    content = item.get("content")
    if content in (None, "") and "refusal" in message:
        content = message.pop("refusal")
    if content is None and (calls or reasoning_of(message)):
        content = ""
    if message["role"] == "tool" and _is_data(content):
        content = json.dumps(content, ensure_ascii=False)
    return {**message, "content": text_of(content, where)}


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


def _tool_call(call: object, where: str) -> dict[str, Any]:
    function = call.get("function", call) if isinstance(call, dict) else None
    if isinstance(call, dict) and isinstance(function, dict):
        name, arguments = function.get("name"), function.get("arguments") or {}
        identity = {} if call.get("id") is None else {"id": call["id"]}
        if isinstance(name, str) and isinstance(arguments, str | dict):
            if not isinstance(identity.get("id", ""), str | int):
                raise BadInput(f'{where}: the "id" of a tool call must be text.')
            return identity | {
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
    raise BadInput(
        f"{where}: write a tool call like "
        '{"id": "1", "function": {"name": "tide", "arguments": {"port": "Dover"}}}.'
    )


def _is_data(content: object) -> bool:
    """A tool's result may be any JSON, and not only text or content parts."""
    if isinstance(content, list):
        return not all(isinstance(part, dict) and "type" in part for part in content)
    return isinstance(content, dict | int | float)


def _role(value: object, where: str) -> str:
    if value is None:
        raise BadInput(f'{where} has no "role". Write it like {_EXAMPLE}.')
    role = str(value).strip().lower()
    role = _OTHER_NAMES.get(role, role)
    if role not in _ROLES:
        raise BadInput(f"{where}: unknown role {value!r:.40}. Use one of {', '.join(_ROLES)}.")
    return role


def text_of(value: object, where: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(_part_text(part, where) for part in value)
    if value is None:
        raise BadInput(f'{where} has no "content". Write it like {_EXAMPLE}.')
    raise BadInput(f'{where}: "content" must be text in quotes, or a list of text parts.')


def _part_text(part: object, where: str) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, dict) and isinstance(text := part.get("text"), str):
        return text
    kind = f" ({part['type']!r:.40})" if isinstance(part, dict) and "type" in part else ""
    raise BadInput(
        f"{where} has a content part that is not text{kind}. Images, audio and files cannot be "
        'read: keep only parts such as {"type": "text", "text": "Hello"}.'
    )


def check_values(value: object, where: str, depth: int = 1) -> None:
    if depth > MAX_NESTING:
        raise _too_deep(where)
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


def _too_deep(where: str) -> BadInput:
    return BadInput(f"{where} is nested more than {MAX_NESTING} levels deep. Flatten it.")


def listed(keys: Sequence[str], most: int = 8) -> str:
    names = ", ".join(f"`{ascii(key)[1:-1]:.40}`" for key in keys[:most])
    return f"{names} and {len(keys) - most} more" if len(keys) > most else names
