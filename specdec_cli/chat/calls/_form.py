"""One way to write tool calls. The same description reads, streams, writes and forces them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from specdec_cli.chat.calls._cursor import Cursor, Malformed, Reading
from specdec_cli.chat.calls._notations import Json, Pairs
from specdec_cli.chat.calls._patterns import lead_of, match, written
from specdec_cli.chat.calls._types import ValueType
from specdec_cli.chat.calls._values import Values, has_item

Offered = Mapping[str, ValueType]  # The schema of each tool's arguments, by its name.

_NAME_KEYS = ("name", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args")
_IDLE_KEYS = ("type", "id", "tool_call_id")


class CallSink(Protocol):
    """Takes calls while they are read. A call that has begun may never end."""

    def begin(self, name: str) -> None: ...
    def add(self, arguments: str) -> None: ...
    def end(self) -> None: ...


@dataclass(frozen=True)
class CallForm:
    """A block is `opening`, one or more calls, and `closing`. All are patterns."""

    opening: str
    call: str  # With `$arguments`. If it is a JSON object, its keys are read in any order.
    closing: str = ""
    notation: Json | Pairs = field(default_factory=Json)
    separator: str | None = None  # Between the calls of a block. None if it holds one.
    between: str | None = None  # Between blocks. None if an answer holds one.
    brackets: tuple[str, str] = ("", "")  # Around a list of calls. A reader does without them.
    id_pattern: str = "[0-9]{1,3}"  # What a forced `$id` may be.
    leads_message: bool = False  # Whether it is read only where a message starts.
    needs_offer: bool = False  # Whether it could be plain text, unless it names an offered tool.
    forced_after: tuple[str, ...] = ()  # Markup of which any may come before a forced block.

    @property
    def trigger(self) -> str:
        """The text that announces a block anywhere in an answer, if any does."""
        return "" if self.leads_message else lead_of(self.opening or self.call)

    @property
    def inner_trigger(self) -> str:
        """The text that starts a call whose block's opening was left out, if that can be told."""
        lead = "{" if self._is_object else lead_of(self.call)
        return lead if self.opening and self.closing and not lead.isalpha() else ""

    def write(self, calls: Sequence[tuple[str, Mapping[str, object] | str]]) -> str:
        """Arguments that are a text are written as they are."""
        head, tail = self.call.split("$arguments")
        texts = [
            written(head, name=name, id=str(index))
            + (arguments if isinstance(arguments, str) else self.notation.write(arguments))
            + written(tail, id=str(index))
            for index, (name, arguments) in enumerate(calls)
        ]
        blocks = texts if self.separator is None or not texts else [self.separator.join(texts)]
        before, after = self.opening + self.brackets[0], self.brackets[1] + self.closing
        between = "\n" if self.between is None else self.between
        return between.join(before + block + after for block in blocks)

    def read(
        self, cursor: Cursor, offered: Offered, sink: CallSink, *, opened: bool = True
    ) -> Reading[bool]:
        """Read a block, and say whether it had its closing. Unless `opened`, it has no opening."""
        if opened:
            yield from match(cursor, self.opening)
        yield from cursor.skip_space()
        listed = (self.brackets[0] or self._is_object) and (yield from cursor.take("["))
        call = _Call(sink, offered, self.needs_offer or not opened)
        yield from self._read_call(cursor, call)
        while True:
            start, call = cursor.at, _Call(sink, offered, call.needs_offer)
            if not (yield from self._may_go_on(cursor, bool(listed))):
                break
            try:
                yield from self._read_call(cursor, call)
            except Malformed:
                if call.begun:
                    raise
                break
        cursor.at = start
        if listed:
            yield from cursor.tries(cursor.expect("]"))
        return (yield from cursor.tries(match(cursor, self.closing)))

    @property
    def _is_object(self) -> bool:
        return self.call.startswith('{"') and not self.call.startswith('{"$name')

    def _may_go_on(self, cursor: Cursor, listed: bool) -> Reading[bool]:
        yield from cursor.skip_space()
        yield from cursor.take(",", ";")
        return listed or self._is_object or bool(self.opening and lead_of(self.call))

    def _read_call(self, cursor: Cursor, call: "_Call") -> Reading[None]:
        if self._is_object:
            is_expected = bool(self.opening) or self.leads_message
            last = yield from _read_object(cursor, call, needs_arguments=not is_expected)
        else:
            head, tail = self.call.split("$arguments")
            call.named((yield from match(cursor, head))["name"])
            last = yield from self.notation.read(cursor, call.schema, call.add, lead_of(tail))
            if tail and ((yield from cursor.skip_space()) or cursor.cut_off):
                yield from match(cursor, tail)
        call.add(last)
        call.sink.end()


class _Call:
    """Announces a call with the first piece of its arguments, when little else can be meant."""

    def __init__(self, sink: CallSink, offered: Offered, needs_offer: bool) -> None:
        self.sink, self._offered, self.needs_offer = sink, offered, needs_offer
        self.name, self.schema, self.begun = "", ValueType(), False
        self._early = ""  # Arguments that came before the name.

    def named(self, name: str) -> None:
        if name not in self._offered:  # Some templates show the tools in this namespace.
            name = name.removeprefix("functions.")
        if not name or (self.needs_offer and name not in self._offered):
            raise Malformed
        self.name, self.schema = name, self._offered.get(name, ValueType())

    def add(self, arguments: str) -> None:
        if not self.name:
            self._early += arguments
            return
        if not self.begun:
            self.sink.begin(self.name)
            self.begun, arguments = True, self._early + arguments
        self.sink.add(arguments)


def _read_object(cursor: Cursor, call: _Call, *, needs_arguments: bool) -> Reading[str]:
    """`{"name": ..., "arguments": ...}` under any of the usual keys. Returns as a notation does."""
    yield from cursor.expect("{")
    values, count, last = Values(), 0, ""
    while (yield from has_item(cursor, "}", count)):
        key, pieces = (yield from values.read_key(cursor)), list[str]()
        if key in _NAME_KEYS and not call.name:
            yield from values.read_text(cursor, pieces.append)
            call.named("".join(pieces))
        elif key in _ARGUMENT_KEYS and not last:
            last = yield from Json().read(cursor, call.schema, call.add, "}")
        elif key in _IDLE_KEYS:
            yield from values.read(cursor, pieces.append)
        else:
            raise Malformed
        count += 1
    if not call.name or (needs_arguments and not last):
        raise Malformed
    return last or "{}"
