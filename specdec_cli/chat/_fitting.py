"""Finds the form of a conversation in which a template writes all of it.

Templates drop what they do not expect without a word. So each piece of text gets a number, and a
trial rendering shows which numbers arrive.
"""

import math
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from specdec_cli.chat._messages import Message
from specdec_cli.chat._parts import ToolCall
from specdec_cli.chat._rewrites import REWRITES, Chat, Rewrite
from specdec_cli.chat._template import TemplateRefusal


@dataclass(frozen=True)
class Fit:
    chat: Chat
    rewrites: list[Rewrite]
    lost: list[str]  # The places of what the template still leaves out, such as "message 2".


def place_of_message(number: int) -> str:
    return f"message {number}"


def fit(chat: Chat, render: Callable[[Chat], str]) -> Fit:
    """Find the fewest rewrites that will do. All are tried together, then left out one by one."""
    trial = _Trial(chat, render)
    best: list[Rewrite] = []
    if trial.faults(best):
        kept = list(REWRITES)
        for rewrite in REWRITES:
            # One rewrite can do harm that only another hides, and then both must go together.
            for other in (rewrite, *kept):
                fewer = [each for each in kept if each not in (rewrite, other)]
                if trial.faults(fewer) <= trial.faults(kept):
                    kept = fewer
                    break
        best = min(best, kept, key=trial.faults)
    return Fit(_rewritten(chat, best), best, trial.lost(best) or [])


def _rewritten(chat: Chat, rewrites: Sequence[Rewrite]) -> Chat:
    for rewrite in rewrites:
        chat = rewrite.apply(chat)
    return chat


class _Trial:
    def __init__(self, chat: Chat, render: Callable[[Chat], str]) -> None:
        self._render = render
        self._prefix = f"{secrets.randbelow(10**12):012}"
        self._places: dict[str, str] = {}
        self._results: list[tuple[Chat, list[str] | None]] = []
        numbered = enumerate(chat.messages, start=1)
        messages = [self._message(each, place_of_message(number)) for number, each in numbered]
        tools = chat.tools and [
            tool | {"function": tool["function"] | {"name": "f" + self._mark(f"tool {number}")}}
            for number, tool in enumerate(chat.tools, start=1)
        ]
        self._chat = replace(chat, messages=messages, tools=tools)

    def faults(self, rewrites: Sequence[Rewrite]) -> float:
        lost = self.lost(rewrites)
        return math.inf if lost is None else len(lost)

    def lost(self, rewrites: Sequence[Rewrite]) -> list[str] | None:
        """The places of what the template leaves out, or None if it refuses."""
        chat = _rewritten(self._chat, rewrites)
        for known, lost in self._results:
            if known == chat:
                return lost
        try:
            text = self._render(chat)
        except TemplateRefusal:
            lost = None
        else:
            # Arguments that come out in Python's notation, or encoded twice, have not arrived.
            arrived = set(re.findall(rf"""({self._prefix}[0-9]{{7}})(?!':|\\":)""", text))
            lost = [place for mark, place in self._places.items() if mark not in arrived]
        self._results.append((chat, lost))
        return lost

    def _message(self, message: Message, place: str) -> Message:
        marked = dict(message)
        if message["content"].strip():
            marked["content"] += self._mark(place)
        if "tool_calls" in message:
            marked["tool_calls"] = [self._call(call, place) for call in message["tool_calls"]]
        return marked

    def _call(self, call: ToolCall, place: str) -> ToolCall:
        arguments, mark = call["function"]["arguments"], self._mark(f"a tool call of {place}")
        marked = arguments + mark if isinstance(arguments, str) else arguments | {f"k{mark}": "v"}
        return call | {"function": call["function"] | {"arguments": marked}}

    def _mark(self, place: str) -> str:
        mark = f"{self._prefix}{len(self._places):07}"
        self._places[mark] = place
        return mark
