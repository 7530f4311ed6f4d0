"""One JSON value after another, going on after one that is broken."""

import io
import json
import re
from collections.abc import Iterator

from specdec_cli._errors import BadInput
from specdec_cli._json import check_count, syntax_fault, without_repeats

MAX_BYTES = 32 * 2**20  # For what has to be read as a whole.
TOO_LARGE = f"over the limit of {MAX_BYTES // 2**20} MiB. Use JSON with one record a line."
EXAMPLE = '{"prompt": "Name three rivers.", "category": "qa"}'
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")  # Joined files keep a byte order mark each.
# A record's later lines are indented, or close it. An indented record starts with its key.
_INSIDE_RECORD = re.compile(r'[ \t]*[}\]\n]|[ \t]++(?!\{"(?!role|from))')
_HOLDS_ALL = re.compile(r'\[|\{\s*"prompts"')


class JsonValues:
    """A reader of JSON values, which may span lines. It reads no line before it needs it."""

    def __init__(self, lines: Iterator[str], name: str) -> None:
        self._lines, self._name = lines, name
        self._text, self._at, self._line = "", 0, 1
        self._counted = True
        self._decoder = json.JSONDecoder(object_pairs_hook=without_repeats)

    def read(self) -> Iterator[tuple[object, str]]:
        """Yield each value with its place, or for a broken one its BadInput."""
        first = True
        while self._go_to_value():
            where = f"{self._name}, line {self._line}"
            try:
                yield self._value(), where
            except (ValueError, RecursionError) as error:
                fault = _json_fault(error, where, self._line - self._text.count("\n", 0, self._at))
                if first and _HOLDS_ALL.match(self._text, self._at):
                    raise fault from None
                yield fault, where
                self._skip_record()
            first = False

    def _go_to_value(self) -> bool:
        while not (found := _NEXT_VALUE.search(self._text, self._at)):
            self._go_to(len(self._text))
            if not self._read_more():
                return False
        self._go_to(found.start())
        return True

    def _value(self) -> object:
        while True:
            if not self._counted:
                check_count(self._text)
                self._counted = True
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > MAX_BYTES:
                    raise ValueError(TOO_LARGE) from None
                if _NEXT_VALUE.search(self._text, error.pos) or not self._read_more():
                    raise
            else:
                self._go_to(end)
                return value

    def _skip_record(self) -> None:
        while True:
            self._go_to(self._text.find("\n", self._at) + 1 or len(self._text))
            if self._at == len(self._text) and not self._read_more():
                return
            if not _INSIDE_RECORD.match(self._text, self._at):
                return

    def _read_more(self) -> bool:
        """Read a line, or enough to double the text, so that no part is parsed often."""
        waiting, more = self._text[self._at :], io.StringIO()
        for line in self._lines:
            if more.write(line) and more.tell() >= min(len(waiting), MAX_BYTES // 4):
                break
        if more.tell():
            self._text, self._at, self._counted = waiting + more.getvalue(), 0, False
        return more.tell() > 0

    def _go_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position


def _json_fault(error: Exception, where: str, first_line: int) -> BadInput:
    if isinstance(error, json.JSONDecodeError):
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        return BadInput(
            f"{where}: not valid JSON ({syntax_fault(error)}: {place}).\n"
            f"Write one record a line, such as {EXAMPLE}."
        )
    if isinstance(error, RecursionError):
        return BadInput(f"{where} is nested too deeply. Write it like {EXAMPLE}.")
    return BadInput(f"{where}: {error}")
