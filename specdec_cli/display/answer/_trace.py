"""`--trace`: one JSON line for each round."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._textfiles import standard_stream
from specdec_cli.decoding._records import Round
from specdec_cli.display._console import json_line
from specdec_cli.display.answer._explain import rejection_fields


class Trace:
    def __init__(self, file: FileIO, path: Path) -> None:
        self._file, self._path = file, path
        self._regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode) and not standard_stream(path)
        self.started = False

    def write(self, finished: Round, label: Callable[[int], str]) -> None:
        """Round 0 guesses nothing and gets no line, but it does clear an earlier run's trace."""
        try:
            if not self.started and self._regular:
                self._file.truncate(0)
            self.started = True
            if finished.index > 0:
                self._append(json_line(_fields(finished, label)).encode())
        except OSError as error:
            raise EnvironmentFailure(
                f"Cannot write the trace to {self._path}: {error.strerror}. "
                "Free some space, or give --trace another file."
            ) from error

    def _append(self, line: bytes) -> None:
        """The whole line or none of it: a disk that fills takes a part before it refuses."""
        written = 0
        try:
            while written < len(line):
                written += os.write(self._file.fileno(), line[written:])
        finally:
            if 0 < written < len(line) and self._regular:
                self._file.truncate(self._file.tell() - written)


@contextmanager
def open_trace(path: Path) -> Iterator[Trace]:
    """Refuse a bad path now, yet leave things as they were if the run fails before it starts."""
    existed = os.path.lexists(path)
    try:
        # Opened anew, a stream that is redirected to a file would be written at two positions.
        stream = standard_stream(path)
        file = FileIO(os.dup(stream), "w") if stream else FileIO(path, "a")
    except OSError as error:
        raise BadInput(
            f"Cannot write the trace to {path}: {error.strerror}. "
            "Give --trace a file in a folder that exists and that you may write to."
        ) from error
    trace = Trace(file, path)
    try:
        yield trace
    finally:
        # Nothing is buffered, so closing can only repeat a failure that was reported.
        with suppress(OSError):
            file.close()
        if not existed and not trace.started:
            path.unlink(missing_ok=True)


def _fields(finished: Round, label: Callable[[int], str]) -> dict[str, Any]:
    return {
        "round": finished.index,
        "position": finished.position,
        "tokens": finished.tokens,
        "text": "".join(finished.texts),
        "guesses": [
            {
                "token": guess.token,
                "text": label(guess.token),
                "source": guess.source,
                "confidence": guess.confidence,
            }
            for guess in finished.guesses
        ],
        "drafted": len(finished.guesses),
        "accepted": finished.accepted,
        "rejected": len(finished.guesses) - finished.accepted,
        "rejection": finished.rejection and rejection_fields(finished.rejection, label),
        "logprob_given_up": finished.given_up,
        "draft_seconds": finished.draft_seconds,
        "verify_seconds": finished.verify_seconds,
        "elapsed_seconds": finished.elapsed,
        "finish_reason": finished.finish_reason,
    }
