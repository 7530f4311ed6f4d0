"""Tells an answer's content, reasoning and tool calls apart, as its text arrives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from specdec_cli.chat import _lenient
from specdec_cli.chat._messages import Message
from specdec_cli.chat._parts import Kind, Part, ToolCall, Transcript, Words
from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._cursor import Cursor, Malformed, Reading
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._patterns import lead_of, match
from specdec_cli.chat.calls._types import ValueType
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import HERMES, JSON
from specdec_cli.chat.families._table import COMMON_THOUGHTS

__all__ = ["AnswerReader", "Part"]

# Any model may fall back on the commonest form, and a forced call may have to.
_FALLBACK = replace(JSON, needs_offer=True)


class AnswerReader:
    """The parts do not depend on where the text was cut into pieces.

    `thoughts` are the model's own markers; the common ones are recognised too. `begun` is the
    unfinished turn that the answer continues. A `verbatim` answer has no padding. If `lenient`,
    calls in the wrong form or place count. `stops` end the content, and apply to nothing else.
    """

    def __init__(
        self,
        thoughts: ThoughtMarkers | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
        family: Family = HERMES,
        *,
        begun: str = "",
        verbatim: bool = False,
        lenient: bool = True,
        one_call: bool = False,
        stops: Sequence[str] = (),
    ) -> None:
        self._thoughts, self._family = thoughts, family
        self._thinking = bool(thoughts and thoughts.opened)
        self._cursor = cursor = Cursor()
        self._record = Transcript(cursor, padded=self._thinking or not verbatim, one_call=one_call)
        self._forms: tuple[CallForm, ...] = ()
        self._lenient = False
        self._reading = self._read()
        if begun:
            self.push(begun)
            cursor.at = len(begun)
            self._record.flush(self._kind, keep_space=True)
            self._reading = self._read(at_start=self._record.after_marker)
        self._begun = len(self._record.parts)
        schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in tools}
        self._offered = {name: ValueType(schema, schema) for name, schema in schemas.items()}
        self._forms = (*family.calls, *family.also_read, _FALLBACK) if tools else ()
        self._lenient = lenient and bool(tools)
        self._record.stops = stops

    def push(self, text: str) -> list[Part]:
        """Holds back what may turn out to be a marker."""
        known = len(self._record.parts)
        self._cursor.text += text
        next(self._reading, None)
        return self._record.parts[known:]

    def finish(self, *, cut_off: bool = False) -> list[Part]:
        """Unless a limit `cut_off` the answer, its last call may lack its closing tags."""
        self._cursor.finished, self._cursor.cut_off = True, cut_off
        return self.push("")

    @property
    def content(self) -> str:
        return _joined(self._record.parts[self._begun :], "content")

    @property
    def reasoning(self) -> str | None:
        return _joined(self._record.parts[self._begun :], "reasoning") or None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self._record.tool_calls

    @property
    def stopped_at(self) -> str | None:
        """The stop text that has ended the content."""
        return self._record.stopped_at

    def message(self) -> Message:
        """The whole turn for a history, with the words that it was `begun` with."""
        parts = self._record.parts
        extras = {"reasoning_content": _joined(parts, "reasoning"), "tool_calls": self.tool_calls}
        given = {key: value for key, value in extras.items() if value}
        return {"role": "assistant", "content": _joined(parts, "content"), **given}

    @property
    def _kind(self) -> Words:
        return "reasoning" if self._thinking else "content"

    def _read(self, *, at_start: bool = True) -> Reading[None]:
        while (yield from self._cursor.peek()):
            if self._thinking:
                yield from self._thought()
            elif not (at_start and (yield from self._start_of_message())):
                yield from self._content()
            at_start = True
        self._record.flush(self._kind, keep_space=not self._thinking and not self.tool_calls)
        self._record.marker()

    def _start_of_message(self) -> Reading[bool]:
        """Read what may stand only where a message starts, and say whether there was any."""
        cursor, own = self._cursor, self._thoughts
        yield from cursor.skip_space()
        for thoughts in filter(None, (own, *COMMON_THOUGHTS)):
            if (yield from cursor.take(thoughts.open.lstrip())):
                self._thoughts, self._thinking = thoughts, True
                return self._passed_marker()
            lead_in = thoughts.before_content if thoughts is own or thoughts.framing else ""
            if (yield from cursor.take(lead_in.lstrip())):
                self._thoughts = thoughts
                return self._passed_marker()
        # Some models skip their thought by writing only its end.
        if (yield from cursor.take(self._family.before_content, own.close if own else "")):
            return self._passed_marker()
        if (yield from self._calls([form for form in self._forms if form.leads_message])):
            return True
        if (yield from self._framing()):
            return self._passed_marker()
        is_first = self._lenient and not self._record.has_content
        return is_first and (yield from self._held_calls(_lenient.whole_answer, self._forms))

    def _thought(self) -> Reading[None]:
        cursor, thoughts = self._cursor, self._thoughts
        assert thoughts
        ends = (thoughts.close, *(self._framing_leads() if thoughts.separate_messages else ()))
        forms = [form for form in self._forms if form.trigger and self._lenient]
        inner = (form.inner_trigger for form in forms if form.inner_trigger.startswith("<"))
        markers = (*ends, *(form.trigger for form in forms), *inner)
        while (yield from cursor.until(markers, lambda _: self._record.words("reasoning"))):
            self._record.words("reasoning")
            if (yield from cursor.sees(*ends)):
                self._thinking = False
                self._record.marker()
                yield from cursor.take(thoughts.close)
                self._record.marker()
                return
            if not (yield from self._held_calls(_lenient.end_of_thought, forms)):
                cursor.at += 1

    def _content(self) -> Reading[None]:
        """Read up to the end of the message, or of a block of calls."""
        cursor, leads = self._cursor, self._framing_leads()
        inner = [form for form in self._forms if form.inner_trigger and self._lenient]
        triggers = (*(form.trigger for form in self._forms), *(f.inner_trigger for f in inner))
        markers = tuple(filter(None, (*leads, *triggers)))

        def release(_: str = "") -> None:
            self._record.words("content", hold_space=bool(markers))

        while (yield from cursor.until(markers, release)):
            release()
            start = cursor.at
            if (yield from cursor.sees(*leads)) and (yield from self._framing(look=True)):
                self._record.flush("content", keep_space=False)
                self._record.marker()
                return
            if (yield from self._calls([form for form in self._forms if form.trigger])):
                return
            for form in inner if cursor.at == start and self._stands_alone() else ():
                if (yield from self._held_calls(_lenient.unopened, form)):
                    return
            cursor.at = max(cursor.at, start + 1)
        release()

    def _calls(self, forms: Sequence[CallForm]) -> Reading[bool]:
        """Stream the block that starts here. A call that turns out malformed stays content."""
        cursor, start = self._cursor, self._cursor.at
        for form in forms:
            cursor.at = start
            if form.trigger and not (yield from cursor.sees(form.trigger)):
                continue
            try:
                yield from form.read(cursor, self._offered, _AfterWords(self._record, start))
            except Malformed:
                if not self._record.in_call:
                    continue
                # Its text has been passed, so a call that it only quotes is not read.
                self._record.break_call()
                self._record.words("content")
                return True
            return self._passed_marker()
        cursor.at = start
        return False

    def _held_calls(self, parser: Callable[..., Reading[None]], forms: object) -> Reading[bool]:
        cursor, start, held = self._cursor, self._cursor.at, _lenient.HeldCalls()
        if not (yield from cursor.tries(parser(cursor, forms, self._offered, held))):
            return False
        self._record.release(self._kind, start)
        for name, arguments in held.calls:
            self._record.begin(name)
            self._record.add(arguments)
            self._record.end()
        return True

    def _framing(self, *, look: bool = False) -> Reading[bool]:
        """Whether framing stands here, whole or cut off by the end. To `look` is not to pass it."""
        cursor, start = self._cursor, self._cursor.at
        for pattern in self._framing_patterns():
            try:
                yield from match(cursor, pattern)
            except Malformed:
                rest = cursor.text[start:]
                is_cut = cursor.at == len(cursor.text) or lead_of(pattern).startswith(rest)
                if not (cursor.finished and is_cut and rest.startswith("<|")):
                    cursor.at = start
                    continue
                cursor.at = len(cursor.text)
            cursor.at = start if look else cursor.at
            return True
        return False

    def _framing_patterns(self) -> list[str]:
        own = self._thoughts
        return list(filter(None, (*own.framing, own.after_content))) if own else []

    def _framing_leads(self) -> list[str]:
        """The markers that end a message wherever they stand."""
        return [lead for lead in map(lead_of, self._framing_patterns()) if not lead[0].isalpha()]

    def _stands_alone(self) -> bool:
        """Whether the cursor is at the start of a line, and outside of any code fence."""
        text, at = self._cursor.text, self._cursor.at
        line = text[text.rfind("\n", 0, at) + 1 : at]
        is_first = self._record.after_marker or not line.strip()
        return is_first and self.content.count("```") % 2 == 0

    def _passed_marker(self) -> bool:
        self._record.marker()
        return True


class _AfterWords:
    """A sink that releases the words before a block, once the block proves to hold a call."""

    def __init__(self, record: Transcript, start: int) -> None:
        self._record, self._start = record, start
        self.add, self.end = record.add, record.end

    def begin(self, name: str) -> None:
        self._record.release("content", self._start)
        self._record.begin(name)


def _joined(parts: Sequence[Part], kind: Kind) -> str:
    return "".join(part.text for part in parts if part.kind == kind)
