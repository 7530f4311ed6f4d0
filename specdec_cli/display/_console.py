"""The two output streams: results on stdout; errors, notices and progress on stderr."""

import errno
import json
import math
import re
import sys
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from specdec_cli._json import SCHEMA
from specdec_cli._reporter import Advance, Unit
from specdec_cli.display._progress import ProgressBars, ProgressLines

# Control characters but tab and newline, direction overrides, and bytes that did not decode.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")
_printed_json = threading.Event()


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which here means that a check failed."""
        self.quiet = True
        raise BrokenPipeError(errno.EPIPE, "the reader has gone")


@lru_cache(maxsize=2)
def _console_for(stream: TextIO) -> Console:
    # One console for each stream, so that what is printed steps around what is being animated.
    # FORCE_COLOR, which CI systems set, must not put animation into a log.
    return _Console(
        file=stream, force_terminal=stream.isatty(), markup=False, emoji=False, highlight=False
    )


def stdout_console() -> Console:
    return _console_for(sys.stdout)


def stderr_console() -> Console:
    return _console_for(sys.stderr)


def inert(text: str) -> str:
    """`text` with all that a terminal would act on spelled out, as in `\\x1b[2J`."""
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def inert_line(text: str) -> str:
    """Like `inert`, with newlines and tabs spelled out too."""
    return inert(text).replace("\n", r"\n").replace("\t", r"\t")


def print_error(text: str) -> None:
    _print_labelled("error", "bold red", text)


def print_aside(text: str) -> None:
    """Print a remark of specdec's own on stderr, set off from the answers."""
    stderr_console().print(inert(text), style="dim", soft_wrap=True, end="\n\n")


def _print_labelled(label: str, style: str, text: str) -> None:
    # Left unwrapped, so that the paths and commands in it can be copied.
    stderr_console().print(Text.assemble((f"{label}: ", style), inert(text)), soft_wrap=True)


def json_line(fields: Mapping[str, Any]) -> str:
    """One line of ASCII, which no terminal acts on and no reader splits at U+2028."""
    return json.dumps({"schema": SCHEMA, **_with_null_for_nan(fields)}, allow_nan=False) + "\n"


def _with_null_for_nan(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_null_for_nan(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_with_null_for_nan(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def error_fields(message: str, exit_code: int) -> dict[str, Any]:
    return {"error": {"exit_code": exit_code, "message": message}}


def print_json_error(message: str, exit_code: int) -> None:
    """Print the error, unless stdout already holds its one object, such as a failed report."""
    if not _printed_json.is_set():
        print_json(error_fields(message, exit_code))


def print_json(obj: Mapping[str, Any]) -> None:
    _printed_json.set()
    sys.stdout.write(json_line(obj))
    sys.stdout.flush()


class ConsoleReporter:
    """Notices and progress on stderr. `quiet` hides remarks and progress."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        console = stderr_console()
        self._progress = ProgressBars(console) if console.is_interactive else ProgressLines(console)

    def notice(self, text: str) -> None:
        _print_labelled("note", "yellow", text)

    def remark(self, text: str) -> None:
        if not self._quiet:
            _print_labelled("note", "dim", text)

    def task(
        self, description: str, total: float | None = None, unit: Unit = "steps"
    ) -> AbstractContextManager[Advance]:
        if self._quiet:
            return nullcontext(lambda amount: None)
        return self._progress.task(inert_line(description), total, unit)
