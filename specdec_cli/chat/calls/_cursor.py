"""A position in a text that is still arriving.

A parser is a generator that yields whenever it needs more text. Each method here waits until its
result is certain, so no parser can depend on where the text was cut into pieces.
"""

import functools
import re
from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Reading: TypeAlias = Generator[None, None, T]
Emit = Callable[[str], None]

_SPACE = re.compile(r"\s*")


class Malformed(Exception):
    """The text is not what the parser reads."""


class Cursor:
    def __init__(self, text: str = "", *, finished: bool = False) -> None:
        self.text, self.at = text, 0
        self.finished = finished
        self.cut_off = False  # Whether a limit finished the text, and not its writer.

    def peek(self) -> Reading[str]:
        """The next character, or an empty string at the end."""
        while self.at == len(self.text) and not self.finished:
            yield
        return self.text[self.at : self.at + 1]

    def has_ended(self) -> Reading[bool]:
        """Whether the writer chose to end here."""
        return not (yield from self.peek()) and not self.cut_off

    def sees(self, *texts: str) -> Reading[str]:
        """The first of the texts that stands here, or an empty string."""
        for text in filter(None, texts):
            while not self.finished and self.stops_inside(text):
                yield
            if self.text.startswith(text, self.at):
                return text
        return ""

    def stops_inside(self, text: str) -> bool:
        """Whether all that is left so far is a start of `text`."""
        return len(self.text) - self.at < len(text) and text.startswith(self.text[self.at :])

    def take(self, *texts: str) -> Reading[str]:
        text = yield from self.sees(*texts)
        self.at += len(text)
        return text

    def expect(self, text: str) -> Reading[None]:
        yield from self.skip_space()
        if not (yield from self.take(text)):
            raise Malformed

    def take_run(self, run: re.Pattern[str]) -> Reading[str]:
        """The longest match of a repeated class of characters, which may be empty."""
        while True:
            found = run.match(self.text, self.at)
            assert found
            if found.end() < len(self.text) or self.finished:
                self.at = found.end()
                return found[0]
            yield

    def skip_space(self) -> Reading[str]:
        """Returns the character after the white space."""
        yield from self.take_run(_SPACE)
        return self.text[self.at : self.at + 1]

    def until(self, markers: tuple[str, ...], emit: Emit) -> Reading[bool]:
        """Move to the next marker, emitting what is passed. False if the text ends first."""
        pattern, starts, longest = _search_for(markers)
        while True:
            size = len(self.text)
            found = pattern.search(self.text, self.at)
            undecided = range(size if self.finished else max(self.at, size - longest), size)
            safe = next((at for at in undecided if self.text[at:] in starts), size)
            end = min(found.start() if found else size, safe)
            passed, self.at = self.text[self.at : end], end
            if passed:
                emit(passed)
            if found and found.start() <= safe:
                return True
            if self.finished:
                return False
            yield

    def tries(self, reading: Reading[object]) -> Reading[bool]:
        """Whether the parser succeeds. If not, the position is as it was."""
        start = self.at
        try:
            yield from reading
        except Malformed:
            self.at = start
            return False
        return True


def at_once(reading: Reading[T]) -> T:
    """The result of a parser whose text is finished."""
    try:
        next(reading)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("The parser waits for more text.")


@functools.lru_cache(maxsize=256)
def _search_for(markers: tuple[str, ...]) -> tuple[re.Pattern[str], set[str], int]:
    starts = {marker[:size] for marker in markers for size in range(1, len(marker))}
    pattern = re.compile("|".join(map(re.escape, markers)) or "(?!)")
    return pattern, starts, max(map(len, starts), default=0)
