"""Where a terminal's cursor stands after some text, and line breaks between words."""

import re
import unicodedata
from collections.abc import Iterable

from rich.cells import cell_len, get_character_cell_size

from specdec_cli.display._palette import CODE_BLOCK, LIST_MARKER

Span = tuple[str, str]  # Text and its style.

_TAB_WIDTH = 8
# Joiners, emoji selectors, flags and skin tones: terminals disagree on how wide the result is.
_EMOJI_PART = re.compile(r"[\u200d\ufe0f\U0001f1e6-\U0001f1ff\U0001f3fb-\U0001f3ff]")
# Blanks end a word, and so does each character of a script that is written without them.
_BREAK = re.compile(r"([ \t\n\u2e80-\ud7ff\uf900-\uffef])")
_LONGEST_WORD = 30  # Anything longer, such as a URL, is left for the terminal to break.


class WordWrapper:
    """Holds a word back until its end shows whether it fits into the row."""

    def __init__(self) -> None:
        self._word: list[Span] = []
        self._overlong = False
        self._new_row = "\n"

    def wrap(self, spans: Iterable[Span], column: int | None, columns: int) -> list[Span]:
        ready: list[Span] = []
        for text, style in spans:
            is_code = style == CODE_BLOCK
            if style == LIST_MARKER and len(text) < columns - _LONGEST_WORD:
                self._new_row = "\n" + " " * len(text)
            for part in filter(None, _BREAK.split(text)):
                start = len(ready)
                if is_code or _BREAK.match(part):
                    ready += self.release(column, columns)
                    full = not is_code and column_after(ready[start:], column, columns) == columns
                    ready.append((self._new_row if full and part == " " else part, style))
                    self._new_row = "\n" if part == "\n" else self._new_row
                    self._overlong = False
                else:
                    self._word.append((part, style))
                    self._overlong |= self._width > min(_LONGEST_WORD, columns)
                    if self._overlong:
                        ready += self.release(column, columns)
                column = column_after(ready[start:], column, columns)
        return ready

    def release(self, column: int | None, columns: int) -> list[Span]:
        """The word so far, on a new row if it needs one."""
        breaks = self._word and column and not self._overlong and column + self._width > columns
        word, self._word = self._word, []
        return [(self._new_row, ""), *word] if breaks else word

    @property
    def _width(self) -> int:
        return sum(cell_len(text) for text, _ in self._word)


def column_after(spans: Iterable[Span], column: int | None, columns: int) -> int | None:
    """Where the terminal leaves its cursor; `columns` itself when the row has just filled."""
    for text, _ in spans:
        for character in text:
            if character == "\n":
                column = 0
            elif column is None or _has_disputed_width(character):
                column = None
            elif character == "\t":
                next_stop = column + _TAB_WIDTH - column % _TAB_WIDTH
                column = max(column, min(next_stop, columns - 1))
            else:
                cells = 1 if character.isascii() else get_character_cell_size(character)
                column = column + cells if column + cells <= columns else cells
    return column


def _has_disputed_width(character: str) -> bool:
    is_spacing_mark = unicodedata.category(character) == "Mc"
    return is_spacing_mark or _EMOJI_PART.match(character) is not None
