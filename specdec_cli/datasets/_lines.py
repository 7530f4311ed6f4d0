"""The lines of a stdin that may stay open, each as soon as it arrives."""

import sys
from collections.abc import Iterator

from specdec_cli._errors import BadInput
from specdec_cli._textfiles import read_lines
from specdec_cli.datasets._sources import MAX_PROMPT_BYTES


def stdin_lines() -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, with their numbers."""
    if sys.stdin is None:
        raise BadInput("stdin is closed, so there is nothing to answer.")
    lines = read_lines(sys.stdin.buffer, name="stdin", limit=MAX_PROMPT_BYTES, what="input")
    for number, line in enumerate(lines, start=1):
        try:
            line.encode()
        except UnicodeError as error:
            raise BadInput(f"stdin, line {number}: not valid UTF-8. Convert it.") from error
        if text := line.lstrip("\ufeff").rstrip():
            yield number, text
