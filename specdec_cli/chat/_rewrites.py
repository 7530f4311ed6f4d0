"""Plainer ways to say the same conversation, for templates that refuse or drop a part of it."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from typing import Any

from specdec_cli.chat._messages import Message
from specdec_cli.chat._parts import ToolCall
from specdec_cli.chat.calls._form import CallForm


@dataclass(frozen=True)
class Chat:
    messages: list[Message]
    tools: list[dict[str, Any]] | None
    form: CallForm  # For calls that must be said in words.


@dataclass(frozen=True)
class Rewrite:
    apply: Callable[[Chat], Chat]
    notice: str | None = None


def _tools_in_words(chat: Chat) -> Chat:
    if not chat.tools:
        return chat
    functions = "\n".join(_json(tool["function"]) for tool in chat.tools)
    example = chat.form.write([("FUNCTION", {"PARAMETER": "VALUE"})])
    text = f"You can call these functions:\n{functions}\n\nTo call one, answer with:\n{example}"
    opening, rest = _opening_system(chat.messages)
    system = _joined([*opening, {"role": "system", "content": text}])
    return replace(chat, messages=[system, *rest], tools=None)


def _calls_in_words(chat: Chat) -> Chat:
    def in_words(message: Message) -> Message:
        if _is_result(message):
            text = f"<tool_response>\n{message['content']}\n</tool_response>"
            return {"role": "user", "content": text}
        functions = (call["function"] for call in message.get("tool_calls", ()))
        calls = [(function["name"], function["arguments"]) for function in functions]
        text = "\n".join(filter(None, [message["content"], chat.form.write(calls)]))
        return {**_without(message, "tool_calls"), "content": text}

    return replace(chat, messages=list(map(in_words, chat.messages)))


def _system_in_user_turns(chat: Chat) -> Chat:
    return replace(chat, messages=list(_folded(chat.messages)))


def _later_system_in_user_turns(chat: Chat) -> Chat:
    opening, rest = _opening_system(chat.messages)
    return replace(chat, messages=[*opening, *_folded(rest)])


def _one_system_message(chat: Chat) -> Chat:
    opening, rest = _opening_system(chat.messages)
    return replace(chat, messages=[_joined(opening), *rest]) if opening else chat


def _words_before_calls(chat: Chat) -> Chat:
    messages = []
    for message in chat.messages:
        if "tool_calls" in message and message["content"]:
            messages.append({"role": message["role"], "content": message["content"]})
            message = {**message, "content": ""}
        messages.append(message)
    return replace(chat, messages=messages)


def _one_call_a_turn(chat: Chat) -> Chat:
    """Each call is followed by its own result."""
    messages, waiting = [], chat.messages[::-1]
    while waiting:
        message = waiting.pop()
        calls = message.get("tool_calls", [])
        if len(calls) < 2:
            messages.append(message)
            continue
        results = []
        while waiting and _is_result(waiting[-1]):
            results.append(waiting.pop())
        order = {call.get("id"): index for index, call in enumerate(calls)}
        results.sort(key=lambda result: order.get(result.get("tool_call_id"), len(calls)))
        for index, call in enumerate(calls):
            turn = {"role": message["role"], "content": ""} if index else message
            messages += [{**turn, "tool_calls": [call]}, *results[index : index + 1]]
        messages += results[len(calls) :]
    return replace(chat, messages=messages)


def _without_empty_answers(chat: Chat) -> Chat:
    """An answer is empty if, for one, a limit cut it off while the model was still thinking."""
    kept = [
        each
        for each in chat.messages
        if each["role"] != "assistant" or each["content"] or "tool_calls" in each
    ]
    return replace(chat, messages=kept)


def _alternating(chat: Chat) -> Chat:
    messages = []
    for role, group in groupby(chat.messages, lambda each: "tool_calls" in each or each["role"]):
        run = list(group)
        messages += [_joined(run)] if role in ("user", "assistant") else run
    return replace(chat, messages=messages)


def _arguments_as_text(chat: Chat) -> Chat:
    return _with_calls(
        chat,
        lambda call: call | {"function": call["function"] | {"arguments": _arguments_of(call)}},
    )


def _short_ids(chat: Chat) -> Chat:
    """Mistral's templates take nine letters and digits, and nothing else."""

    def short(identity: object) -> str:
        return hashlib.sha256(str(identity).encode()).hexdigest()[:9]

    messages = [
        each | {"tool_call_id": short(each.get("tool_call_id"))} if _is_result(each) else each
        for each in _with_calls(chat, lambda call: call | {"id": short(call.get("id"))}).messages
    ]
    return replace(chat, messages=messages)


def _optional_fields_filled(chat: Chat) -> Chat:
    def filled(function: dict[str, Any]) -> dict[str, Any]:
        schema = {"type": "object", "properties": {}, "required": []}
        return function | {
            "description": function.get("description", ""),
            "parameters": schema | function.get("parameters", {}),
        }

    tools = [tool | {"function": filled(tool["function"])} for tool in chat.tools or ()]
    return replace(chat, tools=tools)


def _empty_thoughts(chat: Chat) -> Chat:
    messages = [
        {"reasoning_content": ""} | each if each["role"] == "assistant" else each
        for each in chat.messages
    ]
    return replace(chat, messages=messages)


# In the order in which they are applied, which also puts those that change the most first.
REWRITES = (
    Rewrite(
        _tools_in_words,
        "The chat template has no place for tools, so the system text describes them.",
    ),
    Rewrite(
        _calls_in_words,
        "The chat template has no place for these tool calls and results, so they are plain text.",
    ),
    Rewrite(
        _system_in_user_turns,
        "The chat template has no system role here, so that text opens the user turn.",
    ),
    Rewrite(
        _later_system_in_user_turns,
        "The chat template takes a system message only at the start, so a later one is user text.",
    ),
    Rewrite(_without_empty_answers, "The chat template takes no empty answer, so it is left out."),
    Rewrite(_alternating),
    Rewrite(_words_before_calls),
    Rewrite(_one_call_a_turn),
    Rewrite(_one_system_message),
    Rewrite(_short_ids),
    Rewrite(_arguments_as_text),
    Rewrite(_optional_fields_filled),
    Rewrite(_empty_thoughts),
)


def _folded(messages: list[Message]) -> Iterator[Message]:
    waiting: list[Message] = []
    for message in messages:
        if message["role"] == "system":
            waiting.append(message)
        elif message["role"] == "user":
            yield _joined([*waiting, message])
            waiting = []
        else:
            yield message
    if waiting:
        yield _joined(waiting) | {"role": "user"}


def _joined(messages: list[Message]) -> Message:
    texts = filter(None, (message["content"] for message in messages))
    return {**messages[-1], "content": "\n\n".join(texts)}


def _opening_system(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    opening = list(takewhile(lambda message: message["role"] == "system", messages))
    return opening, messages[len(opening) :]


def _with_calls(chat: Chat, change: Callable[[ToolCall], ToolCall]) -> Chat:
    messages = [
        each | {"tool_calls": list(map(change, each["tool_calls"]))}
        if "tool_calls" in each
        else each
        for each in chat.messages
    ]
    return replace(chat, messages=messages)


def _arguments_of(call: ToolCall) -> str:
    arguments = call["function"]["arguments"]
    return arguments if isinstance(arguments, str) else _json(arguments)


def _is_result(message: Message) -> bool:
    return message["role"] in ("tool", "ipython")


def _without(message: Message, key: str) -> Message:
    return {name: value for name, value in message.items() if name != key}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
