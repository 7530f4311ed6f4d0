"""The conversation in a record: specdec's own, ShareGPT, Alpaca, or a line of an OpenAI batch."""

import difflib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._yaml import Unquoted
from specdec_cli.chat._messages import Message, listed, parse_messages
from specdec_cli.datasets._json_values import EXAMPLE
from specdec_cli.datasets._tables import Row, folded_key

MAX_TURNS = 100
_CONVERSATIONS = ("messages", "conversations", "conversation")
CONTENT_KEYS = ("prompt", "turns", *_CONVERSATIONS, "instruction")
_BESIDE_INSTRUCTION = ("input", "context")
# Tables, and some data sets, hold these as JSON inside a text.
_STRUCTURED = (
    *("turns", *_CONVERSATIONS, "history", "tools", "functions", "tool_choice"),
    *("response_format", "json_schema", "chat_template_kwargs"),
)


def fields_of(record: object, where: str) -> dict[str, Any]:
    """Return the record's values by lower-case key, with those of a batch line's body."""
    if isinstance(record, BadInput):
        raise record
    if isinstance(record, str):
        record = {"prompt": record}
    if not isinstance(record, dict):
        raise BadInput(f"{where}: expected a record such as {EXAMPLE}.")
    fields: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(record, Row) and not value and folded_key(key) not in CONTENT_KEYS:
            continue
        if (folded := folded_key(key)) in fields:
            raise BadInput(f"{where}: the key `{folded}` is there twice. Keep only one.")
        value = Unquoted(value) if isinstance(record, Row) else value
        holds_json = folded in _STRUCTURED or (folded == "stop" and isinstance(record, Row))
        fields[folded] = _decoded(value) if holds_json else value
    if isinstance(fields.get("body"), dict) and not fields.keys() & CONTENT_KEYS:
        fields |= fields.pop("body")
        if str(fields.get("url")).endswith("/responses") and "input" in fields:
            fields["prompt"], fields["system"] = fields.pop("input"), fields.get("instructions")
    if "system_prompt" in fields and not fields.get("system"):
        fields["system"] = fields.pop("system_prompt")
    _check_spelling(fields, where)
    return fields


def _decoded(value: object) -> object:
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _check_spelling(fields: dict[str, Any], where: str) -> None:
    """Refuse a near miss of one of our keys. Data sets carry other keys of their own."""
    wanted = [] if "category" in fields else ["category"]
    wanted += [] if fields.keys() & CONTENT_KEYS else CONTENT_KEYS
    for key in [key for key in fields if key not in CONTENT_KEYS] if wanted else ():
        nearest = difflib.get_close_matches(key[:80], wanted, n=1, cutoff=0.75)
        if nearest and abs(len(key) - len(nearest[0])) <= 2:  # Not `subcategory` or `category_id`.
            raise BadInput(f"{where}: unknown key {listed([key])}. Did you mean `{nearest[0]}`?")


def conversation_in(
    fields: dict[str, Any], where: str, notice: Callable[[str], None]
) -> tuple[list[Message], tuple[str, ...]]:
    """Return the messages before the first answer, and the user's later turns."""
    key = _content_key(fields, where)
    content, later = fields[key], []
    if key in _CONVERSATIONS or (key == "prompt" and _holds_objects(content)):
        messages = _without_reference(parse_messages(content, where), fields, where, notice)
    else:
        turns = content if key == "turns" and isinstance(content, list) else [content]
        if not 1 <= len(turns) <= MAX_TURNS:
            raise BadInput(f"{where}: `turns` should hold from 1 to {MAX_TURNS} texts.")
        if not all(isinstance(turn, str) and turn.strip() for turn in turns):
            raise BadInput(f"{where}: `{key}` should hold text that is not blank, as in {EXAMPLE}.")
        said = _alpaca(fields, where) if key == "instruction" else [_user(turn) for turn in turns]
        messages = parse_messages(said, where)
        if key == "turns":
            messages, later = messages[:1], [message["content"] for message in messages[1:]]
    # Data sets repeat the prompt in several forms. Only other words would be lost.
    words = _squeezed(" ".join(message["content"] for message in messages))
    for other in ("prompt", "instruction", *_BESIDE_INSTRUCTION):
        if isinstance(text := fields.get(other), str) and _squeezed(text) not in words:
            notice(f"`{other}` is not used beside `{key}`.")
    return messages, tuple(later)


def _content_key(fields: dict[str, Any], where: str) -> str:
    present = [key for key in CONTENT_KEYS if key in fields]
    given = [key for key in present if fields[key] not in (None, "")] or present[:1]
    if not given:
        raise BadInput(
            f"{where}: found {listed(list(fields)) or 'no keys'}, but no prompt. Give exactly one "
            "of `prompt`, `messages`, `turns`, ShareGPT's `conversations`, Alpaca's `instruction` "
            f"and an OpenAI batch's `body`, as in {EXAMPLE}."
        )
    if "turns" in given and {"prompt", "messages"} & {*given}:
        raise BadInput(f"{where}: give exactly one of `prompt`, `messages` and `turns`.")
    return "messages" if "messages" in given else given[0]


def _without_reference(
    messages: list[Message], fields: dict[str, Any], where: str, notice: Callable[[str], None]
) -> list[Message]:
    if str(fields.get("continue_final_message")).lower() == "true":
        return messages
    while messages and messages[-1]["role"] == "assistant":
        notice("a record's last assistant turn is taken as its reference answer, and dropped.")
        messages.pop()
    if not any(message["content"].strip() for message in messages):
        raise BadInput(f"{where} holds an answer, but no prompt before it.")
    return messages


def _alpaca(fields: dict[str, Any], where: str) -> list[Message]:
    history = fields.get("history") or []
    if not isinstance(history, list) or not all(
        isinstance(pair, list) and len(pair) == 2 for pair in history
    ):
        raise BadInput(f"{where}: `history` should be a list of [question, answer] pairs.")
    messages = []
    for question, answer in history:
        messages += [_user(question), {"role": "assistant", "content": answer}]
    given = [fields.get(key) for key in ("instruction", *_BESIDE_INSTRUCTION)]
    texts = [
        text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)
        for text in given
        if text is not None
    ]
    return [*messages, _user("\n\n".join(text for text in texts if text.strip()))]


def _holds_objects(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _user(text: object) -> Message:
    return {"role": "user", "content": text}


def _squeezed(text: str) -> str:
    return "".join(text.split()).casefold()
