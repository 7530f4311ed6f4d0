"""The lines of a stdin that may stay open, each as soon as it arrives."""

import io
import json
import sys
from collections.abc import Iterator
from itertools import count

from specdec_cli._errors import BadInput
from specdec_cli.datasets._sources import MAX_PROMPT_BYTES


def stdin_lines() -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    if sys.stdin is None:
        raise BadInput("stdin is closed, so there is nothing to answer.")
    raw = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
    # A bad byte is kept for now, so that it fails its own line and not those before it.
    text = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]), "surrogateescape")
    for number in count(1):
        try:
            line = text.readline(MAX_PROMPT_BYTES)
            line.encode()
        except UnicodeError as error:
            raise BadInput(f"stdin, line {number}: not valid UTF-8. Convert it.") from error
        if len(line) == MAX_PROMPT_BYTES:
            raise BadInput(f"stdin, line {number}: longer than {MAX_PROMPT_BYTES >> 20} MiB.")
        if not line:
            return
        if line.strip():
            yield number, line.rstrip()
