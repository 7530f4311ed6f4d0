"""Markdown as terminal styles, while the text is still arriving.

Rich's renderer needs the whole text, and redrawing it would take time from the model. Here each
character is styled once, and only a marker that may yet be closed is held back. What is not
recognised, such as a table or a link, is shown as it was written.
"""

import re

from specdec_cli.display._palette import CODE_BLOCK, INLINE_CODE, LIST_MARKER
from specdec_cli.display.answer._wrapping import Span

_LONGEST_EMPHASIS = 160
# The start of a line that the next characters may still make a heading, a bullet or a fence.
_UNDECIDED = re.compile(r"[ \t]*(#{1,6}|[-*+]|\d{1,3}\.?|`{1,2}|~{1,2}|(```|~~~)[^\n]*)?")
_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})([^`\n]*)(\n|\Z)")
_HEADING = re.compile(r"#{1,6} ")
_BULLET = re.compile(r"([ \t]*)(?:[-*+]|(\d{1,3}\.)) ")
_PLAIN = re.compile(r"[^*`\n]+|\n")
_MARKER = re.compile(r"\*+|`+")
_INLINE = re.compile(
    r"(?P<ticks>`+)(?!`)(?P<code>[^\n]+?)(?<!`)(?P=ticks)(?!`)"
    r"|(?P<stars>\*{1,3})(?P<words>[^\s*](?:[^\n]*?[^\s*])??)(?P=stars)(?![*a-zA-Z0-9])"
)
_EMPHASIS = {"*": "italic", "**": "bold", "***": "bold italic"}


class MarkdownStyler:
    """The result does not depend on how the text was cut into pieces."""

    def __init__(self, style: str = "") -> None:
        """With a `style`, the text is the inside of an emphasis."""
        self._held = ""
        self._previous = " " if style else "\n"
        self._style = style  # Of the rest of the line.
        self._fence = ""  # The marker that opened the code block, while one is open.

    def push(self, text: str, *, last: bool = False) -> list[Span]:
        self._held += text
        spans: list[Span] = []
        while self._held and (taken := self._next(last)):
            size, styled = taken
            spans += styled
            self._previous, self._held = self._held[size - 1], self._held[size:]
        return spans

    def _next(self, last: bool) -> tuple[int, list[Span]] | None:
        """Return how many characters can be shown now, and as what. None means to wait."""
        held = self._held
        if self._previous == "\n":
            if not last and _UNDECIDED.fullmatch(held):
                return None
            self._style = ""
            if (fence := _FENCE.match(held)) and self._opens_or_closes(fence[1], fence[2]):
                return fence.end(), [(fence[0], "dim")]
            if not self._fence and (heading := _HEADING.match(held)):
                self._style = "bold"
                return heading.end(), []
            if not self._fence and (bullet := _BULLET.match(held)):
                return bullet.end(), [(f"{bullet[1]}{bullet[2] or '•'} ", LIST_MARKER)]
        if self._fence:
            line = held[: held.find("\n") + 1] or held
            return len(line), [(line, CODE_BLOCK)]
        if plain := _PLAIN.match(held):
            return plain.end(), [(plain[0], self._style)]
        return self._inline(last)

    def _opens_or_closes(self, marker: str, language: str) -> bool:
        if self._fence and (language.strip() or not marker.startswith(self._fence)):
            return False
        self._fence = "" if self._fence else marker
        return True

    def _inline(self, last: bool) -> tuple[int, list[Span]] | None:
        held = self._held[:_LONGEST_EMPHASIS]
        marker = _MARKER.match(held)
        assert marker
        # As in `2*3` and `2 * 3`.
        is_sign = held[0] == "*" and (
            (self._previous.isascii() and self._previous.isalnum())
            or held[marker.end() :][:1].isspace()
        )
        found = None if is_sign else _INLINE.match(held)
        more_may_come = not last and "\n" not in held and len(held) < _LONGEST_EMPHASIS
        settled = marker if is_sign else found
        if more_may_come and (settled is None or settled.end() == len(held)):
            return None
        if not found:
            return marker.end(), [(marker[0], self._style)]
        if found["code"]:
            return found.end(), [(found["code"], f"{self._style} {INLINE_CODE}".strip())]
        inside = MarkdownStyler(f"{self._style} {_EMPHASIS[found['stars']]}".strip())
        return found.end(), inside.push(found["words"], last=True)
