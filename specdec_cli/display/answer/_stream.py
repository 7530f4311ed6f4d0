"""The model's text on stdout, round by round."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from specdec_cli.chat._answer import Part
from specdec_cli.decoding._records import Round
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.display._console import inert, stderr_console
from specdec_cli.display.answer._live import LiveText
from specdec_cli.display.answer._painters import OriginPainter, Painter


class Stream(Protocol):
    def show(self, finished: Round, stats: Statistics, parts: Sequence[Part] = (), /) -> None:
        """Show one round. `stats` already includes it, and `parts` are what it released."""

    def close(self, *, complete: bool) -> None:
        """End the last line. Text that is not `complete` was interrupted, or failed."""


@contextmanager
def open_stream(
    *,
    quiet: bool,
    explain: bool,
    speculating: bool,
    label: Callable[[int], str],
    legend: bool = True,
    painter: Painter | None = None,
) -> Iterator[Stream]:
    """Without a `painter`, a terminal gets each token in the colour of its origin."""
    stream: Stream
    if not quiet and _shares_a_terminal_with_stderr():
        console = stderr_console()
        painter = painter or OriginPainter(
            label, explain=explain and speculating, coloured=speculating and not console.no_color
        )
        stream = LiveText(console, painter, leaves_legend=legend)
    else:
        stream = _PlainText()
    try:
        yield stream
    except BaseException:
        # Ctrl-C also ends the reader of a pipe, which must not turn it into another failure.
        with suppress(OSError):
            stream.close(complete=False)
        raise
    stream.close(complete=True)


def _shares_a_terminal_with_stderr() -> bool:
    console = stderr_console()
    return (
        sys.stdout.isatty()
        and console.is_interactive
        and not console.legacy_windows
        and os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    )


class _PlainText:
    def __init__(self) -> None:
        self._on_terminal = sys.stdout.isatty()
        self._last = ""
        self._cut_off = False

    def show(self, finished: Round, stats: Statistics, parts: Sequence[Part] = (), /) -> None:
        if text := "".join(finished.texts):
            self._write(text)
        self._cut_off = finished.finish_reason in ("length", "context")

    def close(self, *, complete: bool) -> None:
        # An empty answer is a blank line, but an answer that never began is nothing.
        if self._last != "\n" and (self._last or (complete and not self._cut_off)):
            self._write("\n")

    def _write(self, text: str) -> None:
        self._last = text[-1]
        if self._on_terminal:
            sys.stdout.write(inert(text))
        else:
            sys.stdout.buffer.write(text.encode())  # The text layer would translate newlines.
        sys.stdout.flush()
