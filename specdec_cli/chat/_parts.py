"""The parts into which an answer's text is divided, and the record of them."""

import re
import secrets
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from specdec_cli.chat.calls._cursor import Cursor

Words = Literal["content", "reasoning"]
Kind = Words | Literal["marker", "call", "arguments", "call_end", "call_broken"]
ToolCall = dict[str, Any]  # As OpenAI's API writes it.

# Blank lines, and the space that SentencePiece puts before a word. An indent is content.
_PADDING = re.compile(r"(\s*\n)?( (?=\S))?")


@dataclass(frozen=True)
class Part:
    """Content, reasoning and markers add up to the text. Tags, padding and calls are markers.

    Beside its markers, a call gives a "call" with its name and "arguments" with pieces of JSON.
    Then comes "call_end", or else "call_broken" and the call's text as content.
    """

    kind: Kind
    text: str
    index: int = 0  # Of the call that this part belongs to, as is `id`.
    id: str = ""


class Transcript:
    """Each method gives a kind to the text that the cursor has passed since the last."""

    def __init__(self, cursor: Cursor, *, padded: bool, one_call: bool) -> None:
        self._cursor, self._one_call = cursor, one_call
        self._done = 0
        self._call: Part | None = None
        self._arguments: list[str] = []
        self._calls_begun = 0
        self.parts: list[Part] = []
        self.tool_calls: list[ToolCall] = []
        self.stops: Sequence[str] = ()
        self.stopped_at: str | None = None
        self.after_marker = padded  # Whether only white space has come since a marker.
        self.in_call = self.has_content = False

    def words(self, kind: Words, *, hold_space: bool = True) -> None:
        """White space belongs to a marker that follows it, so it waits to see."""
        text = self._passed()
        if self.after_marker:
            if not text.strip():
                return
            self.after_marker, padding = False, _PADDING.match(text)
            assert padding
            if kind == "reasoning":
                self._emit("marker", len(text) - len(text.lstrip()))
            elif not self.has_content:
                self._emit("marker", padding.end())
            text = self._passed()
        size = len(text.rstrip()) if hold_space else len(text)
        if kind == "content" and self.stops:
            found = [(at, stop) for stop in self.stops if (at := text.find(stop)) >= 0]
            if found:
                size, stop = min(found)
                self._emit(kind, size)
                self.stopped_at = self.stopped_at or stop
                return
            size = min(size, len(text) - _overlap(text, self.stops))
        self._emit(kind, size)

    def flush(self, kind: Words, *, keep_space: bool) -> None:
        """Release the words that were held back."""
        self.words(kind)
        text = self._passed()
        if self.after_marker and keep_space:
            self._emit("marker", len(text) if kind == "reasoning" else text.rfind("\n") + 1)
        text = self._passed()
        self._emit(kind, len(text) if keep_space else len(text.rstrip()))

    def marker(self) -> None:
        self._emit("marker", len(self._passed()))
        self.after_marker = True

    def release(self, kind: Words, end: int) -> None:
        """Release the words before a marker that starts at `end`, and which has been passed."""
        at, self._cursor.at = self._cursor.at, end
        self.flush(kind, keep_space=False)
        self._cursor.at = at

    def begin(self, name: str) -> None:
        self.in_call, self._arguments = True, []
        if self.stopped_at or (self._one_call and self.tool_calls):
            return
        # Mistral's templates take nine letters and digits, and nothing else.
        identity = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
        self._call = Part("call", name, self._calls_begun, identity)
        self._calls_begun += 1
        self.parts.append(self._call)

    def add(self, arguments: str) -> None:
        if arguments:
            self._arguments.append(arguments)
            self._emit_for_call("arguments", arguments)

    def end(self) -> None:
        if self._call:
            function = {"name": self._call.text, "arguments": "".join(self._arguments)}
            self.tool_calls.append({"id": self._call.id, "type": "function", "function": function})
        self._close_call("call_end")
        self.marker()

    def break_call(self) -> None:
        self._close_call("call_broken")

    def _close_call(self, kind: Kind) -> None:
        self._emit_for_call(kind, "")
        self._call, self.in_call = None, False

    def _emit_for_call(self, kind: Kind, text: str) -> None:
        if self._call:
            self.parts.append(Part(kind, text, self._call.index, self._call.id))

    def _passed(self) -> str:
        return self._cursor.text[self._done : self._cursor.at]

    def _emit(self, kind: Kind, size: int) -> None:
        if size:
            text = self._cursor.text[self._done : self._done + size]
            self.parts.append(Part("marker" if self.stopped_at else kind, text))
            self._done += size
            self.has_content |= kind == "content"


def _overlap(text: str, stops: Sequence[str]) -> int:
    """How much of the text's end may be the start of a stop text."""
    sizes = range(min(len(text), max(map(len, stops))), 0, -1)
    return next((n for n in sizes if any(stop.startswith(text[-n:]) for stop in stops)), 0)
