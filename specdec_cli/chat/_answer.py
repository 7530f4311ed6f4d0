"""Tells an answer's content, reasoning and tool calls apart, as its text arrives."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from specdec_cli.chat._messages import Message
from specdec_cli.chat._thoughts import FORMS, HARMONY, ThoughtMarkers
from specdec_cli.chat._tool_calls import (
    JSON,
    LLAMA_3,
    PYTHON_TAG,
    Tool,
    ToolCall,
    ToolCallForm,
    read_calls,
    tool_call,
)

Kind = Literal["content", "reasoning", "marker", "call", "arguments", "call_end", "call_broken"]

# Harmony's answer is a row of messages, each with a header that names its channel.
_HEADER_STARTS = ("<|channel|>", "<|start|>")
_HEADER_END = "<|message|>"
_MESSAGE_ENDS = ("<|end|>", "<|return|>", "<|call|>", *_HEADER_STARTS)
_RECIPIENT = re.compile(r"to=(?:functions\.)?([^\s<]+)")
# Blank lines, and the space that SentencePiece puts before a word. An indent is content.
_PADDING = re.compile(r"(\s*\n)?( (?=\S))?")


@dataclass(frozen=True)
class Part:
    """A marker is all that is neither content nor reasoning: tags, padding and tool calls."""

    kind: Kind
    text: str
    index: int = 0  # Of the call that this part belongs to, as is `id`.
    id: str = ""


class AnswerReader:
    """The parts add up to the whole text, and do not depend on where it was cut into pieces.

    `form` is the model's own; a thought in any known form is recognised where the answer starts.
    `begun` is the unfinished turn that the answer continues. A `verbatim` answer has no padding.
    """

    def __init__(
        self,
        form: ThoughtMarkers | None = None,
        tools: Sequence[Tool] = (),
        call_form: ToolCallForm = JSON,
        *,
        begun: str = "",
        verbatim: bool = False,
    ) -> None:
        self._form, self._tools, self._call_form = form, tools, call_form
        self._harmony = form is not None and form.open == HARMONY.open
        self._state: Callable[[], bool] = self._thought if form and form.opened else self._start
        self._held, self._finished = "", False
        self._padded, self._recipient = not verbatim or self._state == self._thought, ""
        self._parts: list[Part] = []
        self.tool_calls: list[ToolCall] = []
        self.stopped_at: str | None = None
        self.push(begun)
        self._emit("reasoning" if self._state == self._thought else "content", len(self._held))
        if begun and self._state == self._start:
            self._state, self._padded = self._content, False
        self._begun = len(self._parts)

    def push(self, text: str) -> list[Part]:
        """Holds back what may turn out to be a marker."""
        known = len(self._parts)
        self._held += text
        while self._held and self._state():
            pass
        return self._parts[known:]

    def finish(self) -> list[Part]:
        self._finished = True
        return self.push("")

    @property
    def content(self) -> str:
        return _joined(self._parts[self._begun :], "content")

    @property
    def reasoning(self) -> str | None:
        return _joined(self._parts[self._begun :], "reasoning") or None

    def message(self) -> Message:
        """The whole turn for a history, with the words that it was `begun` with."""
        extras = {
            "reasoning_content": _joined(self._parts, "reasoning"),
            "tool_calls": self.tool_calls,
        }
        given = {key: value for key, value in extras.items() if value}
        return {"role": "assistant", "content": _joined(self._parts, "content"), **given}

    # Each state takes what it can from the held text, and says whether to go on.

    def _start(self) -> bool:
        """Where a thought, a header or an unannounced call may begin."""
        text = self._held.lstrip()
        headers = (*_HEADER_STARTS, *(["to="] if self._harmony else []))
        bare_calls = ("{", PYTHON_TAG) if self._tools and self._call_form == LLAMA_3 else ()
        forms = [form for form in FORMS if form != HARMONY]
        lead_in = self._form.before_content if self._form and not self._harmony else ""
        if text.startswith(headers):
            self._harmony, self._form = True, HARMONY
            return self._enter(self._header)
        if text.startswith(bare_calls):
            return self._enter(self._call)
        if lead_in and text.startswith(lead_in):
            return self._enter(self._start, skip=self._held.index(lead_in) + len(lead_in))
        for form in forms:
            if text.startswith(form.open):
                self._form, self._padded = form, True
                return self._enter(self._thought, skip=self._held.index(form.open) + len(form.open))
        starts = (*headers, *bare_calls, lead_in, *(form.open for form in forms))
        if not self._finished and any(start.startswith(text) for start in starts):
            return False
        return self._enter(self._content)

    def _thought(self) -> bool:
        assert self._form
        if self._harmony:
            return self._until(_MESSAGE_ENDS, "reasoning") and self._enter(self._header)
        close = self._form.close
        if not self._until([close], "reasoning"):
            return False
        self._padded = True
        return self._enter(self._start, skip=len(close))

    def _content(self) -> bool:
        if self._harmony:
            return self._until(_MESSAGE_ENDS, "content") and self._enter(self._header)
        call = self._call_form.start if self._tools else ""
        after = self._form.after_content if self._form else ""
        if not self._until([marker for marker in (call, after) if marker], "content"):
            return False
        if after and self._held.lstrip().startswith(after):
            return self._enter(self._content, skip=self._held.index(after) + len(after))
        return self._enter(self._call)

    def _call(self) -> bool:
        """A call that is cut off or malformed stays content."""
        form, held = self._call_form, self._held
        ends = [end.span() for end in re.finditer(re.escape(form.end), held)] if form.end else []
        # The closing tag may also stand inside an argument, so each one is tried.
        for inside, end in [*ends, *([(len(held), len(held))] if self._finished else [])]:
            text = held[:inside].lstrip().removeprefix(form.start)
            if calls := read_calls(text, form, self._tools):
                for call in calls:
                    self._add(call)
                return self._enter(self._content, skip=end)
        if not self._finished:
            return False
        self._drop_padding("content")
        self._emit("content", len(self._held) - (len(held) - ends[0][1] if ends else 0))
        return self._enter(self._content)

    def _header(self) -> bool:
        header, end, _ = self._held.partition(_HEADER_END)
        if not end:
            self._emit("marker", len(header) if self._finished else 0)
            return False
        recipient = _RECIPIENT.search(header)
        state = self._thought if "<|channel|>analysis" in header else self._content
        if recipient and self._tools:
            self._recipient, state = recipient[1], self._arguments
        self._padded = True
        return self._enter(state, skip=len(header + end))

    def _arguments(self) -> bool:
        end = _first(_MESSAGE_ENDS, self._held)
        if end is None and not self._finished:
            return False
        arguments = self._held[:end]
        try:
            self._add(tool_call(self._recipient, arguments))
        except (ValueError, RecursionError):
            return self._enter(self._content)
        return self._enter(self._header, skip=len(arguments))

    def _add(self, call: ToolCall) -> None:
        place, function = (len(self.tool_calls), call["id"]), call["function"]
        self._parts += [
            Part("call", function["name"], *place),
            Part("arguments", function["arguments"], *place),
            Part("call_end", "", *place),
        ]
        self.tool_calls.append(call)

    def _until(self, markers: Sequence[str], kind: Kind) -> bool:
        """Release text up to the first of the markers, and say whether one has come."""
        if not self._drop_padding(kind):
            return False
        found = _first(markers, self._held)
        end = found if found is not None else len(self._held) - self._overlap(markers)
        # White space belongs to a marker that follows it, so it waits to see.
        words = len(self._held[:end].rstrip()) if markers else end
        if found is None and self._finished and kind == "content" and not self.tool_calls:
            words = end
        self._emit(kind, words)
        if (found is not None and kind == "reasoning") or (found is None and self._finished):
            self._emit("marker", end - words)
        return found is not None

    def _drop_padding(self, kind: Kind) -> bool:
        if not self._padded:
            return True
        if not self._held.strip() and not self._finished:
            return False
        padding = _PADDING.match(self._held)
        assert padding
        blank = len(self._held) - len(self._held.lstrip())
        self._emit("marker", blank if kind == "reasoning" else padding.end())
        self._padded = False
        return True

    def _overlap(self, markers: Sequence[str]) -> int:
        """How much of the held text's end may be the start of a marker."""
        if self._finished:
            return 0
        starts = (marker[:size] for marker in markers for size in range(1, len(marker)))
        return max((len(start) for start in starts if self._held.endswith(start)), default=0)

    def _enter(self, state: Callable[[], bool], skip: int = 0) -> bool:
        self._emit("marker", skip)
        self._state = state
        return True

    def _emit(self, kind: Kind, size: int) -> None:
        if size:
            self._parts.append(Part(kind, self._held[:size]))
            self._held = self._held[size:]


def _first(markers: Sequence[str], text: str) -> int | None:
    return min((at for marker in markers if (at := text.find(marker)) >= 0), default=None)


def _joined(parts: Sequence[Part], kind: Kind) -> str:
    return "".join(part.text for part in parts if part.kind == kind)
