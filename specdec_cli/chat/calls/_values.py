"""Reads a value in JSON or in Python's notation, and emits it as JSON while it arrives."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from specdec_cli.chat.calls._cursor import Cursor, Emit, Malformed, Reading, at_once

MAX_DEPTH = 100
_WORD = re.compile(r"[\w.+-]*")
_BARE_KEY = re.compile(r'[^\s{}\[\],:"<]*')
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_CONSTANTS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_ESCAPES = dict(zip("\"'\\/bfnrt", "\"'\\/\b\f\n\r\t", strict=True))
_HEXADECIMAL_DIGITS = {"x": 2, "u": 4, "U": 8}

ClosesText = Callable[[Cursor], Reading[bool]]


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def inside_quotes(emit: Emit) -> Emit:
    """Escapes the pieces of a text for JSON."""
    return lambda text: emit(as_json(text)[1:-1])


def parsed(text: str) -> object:
    """The value that is the whole text."""
    cursor, pieces = Cursor(text, finished=True), list[str]()
    at_once(Values().read(cursor, pieces.append))
    if text[cursor.at :].strip():
        raise Malformed
    return json.loads("".join(pieces))


@dataclass(frozen=True)
class Values:
    """With `raw_quote`, texts may also stand unescaped between two of it, and keys bare."""

    raw_quote: str = ""

    def read(self, cursor: Cursor, emit: Emit, depth: int = 0) -> Reading[None]:
        first = yield from cursor.skip_space()
        if depth > MAX_DEPTH:
            raise Malformed
        if first == "{":
            emit((yield from self.read_object(cursor, emit, depth)))
        elif first in ("[", "("):
            cursor.at += 1
            emit("[")
            end, count = "]" if first == "[" else ")", 0
            while (yield from has_item(cursor, end, count)):
                emit(", " if count else "")
                yield from self.read(cursor, emit, depth + 1)
                count += 1
            emit("]")
        elif (yield from cursor.sees('"', "'", self.raw_quote)):
            emit('"')
            yield from self.read_text(cursor, inside_quotes(emit))
            emit('"')
        else:
            word = yield from cursor.take_run(_WORD)
            emit(_CONSTANTS.get(word.lower()) or _number(word))

    def read_object(self, cursor: Cursor, emit: Emit, depth: int = 0) -> Reading[str]:
        """Returns the end of the JSON instead of emitting it."""
        yield from cursor.expect("{")
        count = 0
        while (yield from has_item(cursor, "}", count)):
            key = yield from self.read_key(cursor)
            emit(key_in_json(key, count))
            yield from self.read(cursor, emit, depth + 1)
            count += 1
        return end_in_json(count)

    def read_key(self, cursor: Cursor) -> Reading[str]:
        pieces = [(yield from cursor.take_run(_BARE_KEY)) if self.raw_quote else ""]
        if not pieces[0]:
            yield from self.read_text(cursor, pieces.append)
        yield from cursor.expect(":")
        return "".join(pieces)

    def read_text(
        self, cursor: Cursor, emit: Emit, closes: ClosesText | None = None
    ) -> Reading[None]:
        """Emits the text itself. `closes` tells from what follows a quote if it is the last."""
        yield from cursor.skip_space()
        quote = yield from cursor.take('"', "'", self.raw_quote)
        markers = (quote,) if quote == self.raw_quote else (quote, "\\")
        while quote and (yield from cursor.until(markers, emit)):
            if not (yield from cursor.take(quote)):
                emit((yield from _escape(cursor)))
            elif closes is None or (yield from closes(cursor)):
                return
            else:
                emit(quote)
        raise Malformed


def key_in_json(key: str, count: int) -> str:
    """What stands before a value, after `count` others of its object."""
    return f"{', ' if count else '{'}{as_json(key)}: "


def end_in_json(count: int) -> str:
    return "}" if count else "{}"


def has_item(cursor: Cursor, end: str, count: int) -> Reading[bool]:
    """Moves to the item after `count` others, or else past the `end` of them."""
    yield from cursor.skip_space()
    parted = not count or (yield from cursor.take(","))
    yield from cursor.skip_space()
    if (yield from cursor.take(end)):
        return False
    if not parted:
        raise Malformed
    return True


def _number(word: str) -> str:
    try:
        number = json.loads(word) if _NUMBER.fullmatch(word) else math.nan
        return json.dumps(number, allow_nan=False)
    except ValueError:
        raise Malformed from None


def _escape(cursor: Cursor) -> Reading[str]:
    """As in Python, a backslash that starts no escape stands for itself."""
    cursor.at += 1
    if letter := (yield from cursor.take(*_ESCAPES)):
        return _ESCAPES[letter]
    code = yield from _code_point(cursor)
    if code is None:
        return "\\"
    if 0xD800 <= code < 0xDC00 and (yield from cursor.take("\\")):
        low = (yield from _code_point(cursor)) or 0
        if 0xDC00 <= low < 0xE000:
            return chr(0x10000 + ((code - 0xD800) << 10) + low - 0xDC00)
    if 0xD800 <= code < 0xE000 or code > 0x10FFFF:  # Half of a character could not be sent on.
        raise Malformed
    return chr(code)


def _code_point(cursor: Cursor) -> Reading[int | None]:
    start = cursor.at
    if letter := (yield from cursor.take(*_HEXADECIMAL_DIGITS)):
        size = _HEXADECIMAL_DIGITS[letter]
        digits = yield from cursor.take_run(re.compile(f"[0-9a-fA-F]{{0,{size}}}"))
        if len(digits) == size:
            return int(digits, 16)
    cursor.at = start
    return None
