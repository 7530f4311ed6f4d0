"""The notations in which families write a call's arguments.

`read` emits the arguments as JSON while they arrive. It returns the end of that JSON, which the
caller emits once the call is known to be whole. `end` is the text that follows the arguments.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from specdec_cli.chat.calls._cursor import Cursor, Emit, Malformed, Reading, at_once
from specdec_cli.chat.calls._patterns import lead_of, match, written
from specdec_cli.chat.calls._types import ValueType, type_of
from specdec_cli.chat.calls._values import (
    MAX_DEPTH,
    Values,
    as_json,
    end_in_json,
    inside_quotes,
    key_in_json,
)

_NULLS = ("null", "none")


class ListLayout(NamedTuple):
    start: str
    before_item: str
    after_item: str
    separator: str
    finish: str


class Json:
    """An object. A reader also takes it inside a string, and takes null or nothing for `{}`."""

    def read(self, cursor: Cursor, schema: ValueType, emit: Emit, end: str) -> Reading[str]:
        first = yield from cursor.skip_space()
        if first == "{":
            return (yield from Values().read_object(cursor, emit))
        if first == '"':
            pieces: list[str] = []
            yield from Values().read_text(cursor, pieces.append)
            inner = Cursor("".join(pieces), finished=True)
            last = at_once(self.read(inner, schema, emit, ""))
            if at_once(inner.skip_space()):
                raise Malformed
            return last
        if (yield from cursor.take("null", "[]")) or (yield from cursor.sees(end or "<|")):
            return "{}"
        if (yield from cursor.has_ended()):
            return "{}"
        raise Malformed

    def write(self, arguments: Mapping[str, object]) -> str:
        return as_json(arguments)


class Pairs(ABC):
    """Any other notation: for each argument, some markup around its value."""

    start = separator = finish = ""
    raw_texts = True  # Otherwise a text is written as in JSON, as all other values are.

    @property
    def list_layout(self) -> ListLayout | None:
        """How a list of texts is written, or None if it is as in JSON."""
        return None

    @abstractmethod
    def around(self, key: str, kind: str) -> tuple[str, str]:
        """What stands before and after a value of this JSON type."""

    @abstractmethod
    def read(self, cursor: Cursor, schema: ValueType, emit: Emit, end: str) -> Reading[str]: ...

    def write(self, arguments: Mapping[str, object]) -> str:
        def pair(key: str, value: object) -> str:
            before, after = self.around(key, type_of(value))
            is_raw = isinstance(value, str) and self.raw_texts
            return f"{before}{value if is_raw else as_json(value)}{after}"

        pairs = (pair(key, value) for key, value in arguments.items())
        return self.start + self.separator.join(pairs) + self.finish


class Keywords(Pairs):
    """Python's `port="Oban", days=2`."""

    separator, raw_texts = ", ", False

    def around(self, key: str, kind: str) -> tuple[str, str]:
        return f"{key}=", ""

    def read(self, cursor: Cursor, schema: ValueType, emit: Emit, end: str) -> Reading[str]:
        count = 0
        while (yield from cursor.skip_space()) != end:
            emit(key_in_json((yield from match(cursor, "$name="))["name"], count))
            if (yield from cursor.skip_space()) in ("'", '"'):
                emit('"')
                yield from Values().read_text(cursor, inside_quotes(emit), self._closes)
                emit('"')
            else:
                yield from Values().read(cursor, emit)
            count += 1
            if (yield from cursor.skip_space()) != end:
                yield from cursor.expect(",")
        return end_in_json(count)

    def _closes(self, cursor: Cursor) -> Reading[bool]:
        """LFM's templates escape no quote, so only what follows one can tell."""
        start = cursor.at
        for following in (", $name=", ") ]", ") , $name(", ") <|", ", )"):
            if (yield from cursor.tries(match(cursor, following))):
                cursor.at = start
                return True
        return cursor.finished and cursor.text[start:].strip() == ")"


@dataclass(frozen=True)
class Quoted(Pairs):
    """An object with bare keys, whose texts stand unescaped between two of `quote`."""

    quote: str
    start, separator, finish = "{", ",", "}"

    @property
    def list_layout(self) -> ListLayout:
        return ListLayout("[", self.quote, self.quote, ",", "]")

    def around(self, key: str, kind: str) -> tuple[str, str]:
        quote = self.quote if kind == "string" else ""
        return f"{key}:{quote}", quote

    def read(self, cursor: Cursor, schema: ValueType, emit: Emit, end: str) -> Reading[str]:
        return Values(self.quote).read_object(cursor, emit)


@dataclass(frozen=True)
class Tags(Pairs):
    """Each argument in a `pattern` such as `<parameter=$key>$value</parameter>`."""

    pattern: str
    type_words: Mapping[str, str] = field(default_factory=dict, hash=False)  # For `$type`.
    wrapper: tuple[str, str] = ("", "")  # A value may stand between these too.
    item_key: str = ""  # If given, lists and objects may be tags too, with this key for an item.

    @property
    def list_layout(self) -> ListLayout | None:
        return (
            ListLayout("", *self.around(self.item_key, "string"), "", "") if self.item_key else None
        )

    def around(self, key: str, kind: str) -> tuple[str, str]:
        before, after = self.pattern.split("$value")
        word = self.type_words.get(kind, kind)
        return written(before, key=key, type=word), written(after, key=key)

    def read(
        self, cursor: Cursor, schema: ValueType, emit: Emit, end: str, depth: int = 0
    ) -> Reading[str]:
        count = 0
        while (fields := (yield from self._next(cursor, end))) is not None:
            emit(key_in_json(fields["key"], count))
            yield from self._value(cursor, schema.member(fields["key"]), fields, emit, end, depth)
            count += 1
        return end_in_json(count)

    def _next(self, cursor: Cursor, end: str) -> Reading[dict[str, str] | None]:
        """The fields of the next opening tag, if there is one."""
        if not (yield from cursor.skip_space()) or (yield from cursor.sees(end)):
            return None
        return (yield from match(cursor, self.pattern.partition("$value")[0]))

    def _value(
        self,
        cursor: Cursor,
        schema: ValueType,
        fields: Mapping[str, str],
        emit: Emit,
        end: str,
        depth: int,
    ) -> Reading[None]:
        before, after = self.around(fields["key"], "string")
        closer = after.strip()
        if self.item_key and (yield from self._is_nested(cursor, closer)):
            yield from self._nested(cursor, schema, emit, closer, depth + 1)
            return
        if before.endswith("\n"):
            yield from cursor.take("\n")
        closers: tuple[str, ...] = (after.rstrip(), closer)
        if (yield from cursor.take(self.wrapper[0])):
            closers = (self.wrapper[1] + closer,)
        text_word = self.type_words.get("string", "string")
        said_text = fields["type"] == text_word if "type" in fields else None
        value = _UnquotedValue(schema, said_text, emit)
        while (yield from cursor.until(closers, value.add)):
            found = yield from cursor.take(*closers)
            start = cursor.at
            # The closing tag may also stand inside a text, but then no markup follows it.
            is_last = not (yield from cursor.skip_space())
            if is_last or (yield from cursor.sees(lead_of(self.pattern), end)):
                value.finish()
                return
            value.add(found + cursor.text[start : cursor.at])
        raise Malformed

    def _is_nested(self, cursor: Cursor, closer: str) -> Reading[bool]:
        return (yield from cursor.sees(closer, lead_of(self.pattern))) not in ("", closer)

    def _nested(
        self, cursor: Cursor, schema: ValueType, emit: Emit, closer: str, depth: int
    ) -> Reading[None]:
        if depth > MAX_DEPTH:
            raise Malformed
        item = self.around(self.item_key, "")[0]
        if (yield from cursor.sees(item)) and schema.types - {"null"} != {"object"}:
            count = 0
            while (fields := (yield from self._next(cursor, closer))) is not None:
                emit(", " if count else "[")
                yield from self._value(cursor, schema.item(count), fields, emit, closer, depth)
                count += 1
            emit("]")
        else:
            emit((yield from self.read(cursor, schema, emit, closer, depth)))
        yield from cursor.expect(closer)


class _UnquotedValue:
    """Emits what can only be a text as it arrives, and any other value once it is whole."""

    def __init__(self, schema: ValueType, said_text: bool | None, emit: Emit) -> None:
        self._typed = partial(schema.reads, said_text=said_text)
        self._emit = emit
        self._held = ""
        self._is_text = schema.types - {"null"} == {"string"} or (said_text and not schema.types)
        self._streaming = False

    def add(self, text: str) -> None:
        self._held += text
        if self._is_text and not self._streaming:
            word = self._held.strip().lower()
            self._streaming = not any(null.startswith(word) for null in _NULLS)
            self._emit('"' if self._streaming else "")
        if self._streaming:
            inside_quotes(self._emit)(self._held)
            self._held = ""

    def finish(self) -> None:
        self._emit('"' if self._streaming else as_json(self._typed(self._held)))
