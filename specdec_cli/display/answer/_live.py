"""Coloured text on a terminal, above a footer with the legend and the running figures.

Text is written once and only the footer is redrawn. So a round costs the same however long the
answer is, and the answer scrolls like any other output.
"""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby

from rich.color import ColorSystem
from rich.console import Console, ConsoleRenderable, RenderHook
from rich.style import Style

from specdec_cli.chat._answer import Part
from specdec_cli.decoding._records import Round
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.display.answer._painters import Painter
from specdec_cli.display.answer._wrapping import Span, WordWrapper, column_after

_ERASE_BELOW = "\x1b[J"
_DOWN_OR_SCROLL = "\x1bD"  # Unlike a newline, this keeps the column.
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"


class LiveText(RenderHook):
    def __init__(self, console: Console, painter: Painter, *, leaves_legend: bool) -> None:
        self._console = console
        self._painter = painter
        self._leaves_legend = leaves_legend
        self._coloured = not console.no_color
        self._thinking = False
        self._wrapper = WordWrapper()
        self._held: list[Span] = []
        self._column: int | None = 0  # None while it cannot be known.
        self._columns = self._size()[0]
        self._shown = False
        self._footer_drawn = False
        console.push_render_hook(self)

    def show(self, finished: Round, stats: Statistics, parts: Sequence[Part] = (), /) -> None:
        columns, rows = self._size()
        if columns != self._columns and self._column:
            self._column = None
        self._columns, self._shown = columns, True
        if kinds := [part.kind for part in parts if part.kind != "marker"]:
            self._thinking = kinds[-1] == "reasoning"
        self._hold(self._painter.paint(finished, parts))
        column = column_after(self._held, self._column, columns)
        text = ""
        # After a full row the cursor waits to wrap, and terminals forget that when it is moved.
        # So text that fills a row waits for the next round, and no footer follows text that might.
        if column != columns:
            text, self._held, self._column = self._paint(self._held), [], column
        erase = self._erase_footer()
        footer = "" if self._column is None else self._footer(stats, columns, rows)
        self._write(erase + text + footer)

    def close(self, *, complete: bool) -> None:
        self._console.pop_render_hook()
        self._hold(self._painter.finish())
        self._end_line()
        if self._shown and self._leaves_legend and (legend := self._painter.legend()):
            self._write(f"\n{self._paint(legend)}\n")

    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        """Rich calls this before it prints, so a notice in mid-answer gets a line of its own."""
        self._end_line()
        return renderables

    def _hold(self, spans: list[Span]) -> None:
        column = column_after(self._held, self._column, self._columns)
        self._held += self._wrapper.wrap(spans, column, self._columns)

    def _footer(self, stats: Statistics, columns: int, rows: int) -> str:
        figures = ("Thinking · " if self._thinking else "") + running_figures(stats)
        lines = [[], *filter(None, [self._painter.legend()]), [(figures, "dim")]]
        if rows <= len(lines):
            return ""
        self._footer_drawn = True
        # Scrolling would move the text away from a saved cursor, so the room is made first.
        room = _DOWN_OR_SCROLL * len(lines) + f"\x1b[{len(lines)}A"
        body = "".join("\r\n" + self._paint(_cropped(line, columns - 1)) for line in lines)
        return room + _SAVE_CURSOR + body + _RESTORE_CURSOR

    def _erase_footer(self) -> str:
        drawn, self._footer_drawn = self._footer_drawn, False
        return _ERASE_BELOW if drawn else ""

    def _end_line(self) -> None:
        column = column_after(self._held, self._column, self._columns)
        self._held += self._wrapper.release(column, self._columns)
        newline = "\n" if column_after(self._held, self._column, self._columns) != 0 else ""
        text = self._erase_footer() + self._paint(self._held) + newline
        self._held, self._column = [], 0
        self._write(text)

    def _paint(self, spans: Iterable[Span]) -> str:
        return "".join(
            _style(style, self._coloured).render(
                "".join(text for text, _ in run), color_system=ColorSystem.STANDARD
            )
            for style, run in groupby(spans, key=lambda span: span[1])
        )

    def _size(self) -> tuple[int, int]:
        # Asked of the terminal, since rich prefers COLUMNS, which says nothing about wrapping.
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
        return columns or self._console.width, rows or self._console.height

    @staticmethod
    def _write(text: str) -> None:
        sys.stdout.write(text)
        sys.stdout.flush()


@cache
def _style(name: str, coloured: bool) -> Style:
    name = name or "none"
    return Style.parse(name) if coloured else Style.parse(name).without_color


def running_figures(stats: Statistics, *, short: bool = False) -> str:
    count = len(stats.tokens)
    parts = [f"{count} token{'' if count == 1 else 's'}"]
    if stats.rounds:
        parts.append(f"{stats.tokens_per_second:.1f} tokens/s")
    if stats.total.rate is not None:
        of_what = "" if short else f" of {stats.total.drafted} guesses"
        parts.append(f"{stats.total.rate:.0%}{of_what} accepted")
    return " · ".join(parts)


def _cropped(spans: Iterable[Span], width: int) -> list[Span]:
    kept = []
    for text, style in spans:
        kept.append((text[:width], style))
        width = max(width - len(text), 0)
    return kept
