"""One JSON value after another, going on after one that is broken."""

import json
import re
from collections import deque
from collections.abc import Iterator

from specdec_cli._errors import BadInput
from specdec_cli._json import check_count, without_repeats

MAX_BYTES = 32 * 2**20  # For what has to be read as a whole.
TOO_LARGE = f"over the limit of {MAX_BYTES // 2**20} MiB. Use JSON with one record a line."
EXAMPLE = '{"prompt": "Name three rivers.", "category": "qa"}'
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")  # Joined files keep a byte order mark each.
_INSIDE_RECORD = re.compile(r'\s*[}\]]|\s+(?!\s|\{"(?!role|from))')


class JsonValues:
    """A record may span lines. Lines are read only as far as they are needed."""

    def __init__(self, lines: Iterator[tuple[int, str]], name: str) -> None:
        self._lines, self._name = lines, name
        self._ahead: deque[tuple[int, str]] = deque()
        self._decoder = json.JSONDecoder(object_pairs_hook=without_repeats)

    def read(self) -> Iterator[tuple[object, str]]:
        """Each value and its place. One that is broken gives its BadInput instead."""
        first = True
        while self._ahead or self._read_ahead():
            number, line = self._ahead.popleft()
            where, end = f"{self._name}, line {number}", 0
            try:
                check_count(line)
                while found := _NEXT_VALUE.search(line, end):
                    value, number, line, end = self._value(number, line, found.start())
                    yield value, where
                    where, first = f"{self._name}, line {number}", False
            except (ValueError, RecursionError) as error:
                fault = _json_fault(error, where, number)
                if first and re.match(r'\s*(\[|\{\s*"prompts")', line):  # It held every record.
                    raise fault from None
                first = False
                yield fault, where
                self._skip_rest_of_record()

    def _value(self, number: int, line: str, start: int) -> tuple[object, int, str, int]:
        """The value at `start`, and the number, text and column of the line in which it ends."""
        text = line
        while True:
            try:
                value, end = self._decoder.raw_decode(text, start)
                break
            except json.JSONDecodeError as error:
                if error.pos < len(text.rstrip()):
                    raise
                longer = line + self._text_ahead(min(2 * len(text), len(text) + MAX_BYTES // 4))
                if len(longer) == len(text):
                    raise
                if len(text) > MAX_BYTES:
                    raise ValueError(TOO_LARGE) from None
                check_count(text := longer)
        while end > len(line):
            end -= len(line)
            number, line = self._ahead.popleft()
        return value, number, line, end

    def _text_ahead(self, size: int) -> str:
        taken, total = [], 0
        for _, line in self._ahead:
            if total >= size:
                break
            taken.append(line)
            total += len(line)
        while total < size and self._read_ahead():
            taken.append(self._ahead[-1][1])
            total += len(taken[-1])
        return "".join(taken)

    def _read_ahead(self) -> bool:
        if line := next(self._lines, None):
            self._ahead.append(line)
        return line is not None

    def _skip_rest_of_record(self) -> None:
        """The later lines of a record that spans several are indented, or close it."""
        while (self._ahead or self._read_ahead()) and _INSIDE_RECORD.match(self._ahead[0][1]):
            self._ahead.popleft()


def _json_fault(error: Exception, where: str, first_line: int) -> BadInput:
    if isinstance(error, json.JSONDecodeError):
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        return BadInput(
            f"{where}: not valid JSON ({error.msg}: {place}).\n"
            f"Write one record a line, such as {EXAMPLE}."
        )
    if isinstance(error, RecursionError):
        return BadInput(f"{where} is nested too deeply. Write it like {EXAMPLE}.")
    return BadInput(f"{where}: {error}")
