"""`--trace`: one JSON line for each round."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from specdec_cli._storage import LineFile
from specdec_cli.decoding._records import Round
from specdec_cli.display._console import json_line
from specdec_cli.display.answer._explain import rejection_fields


class Trace:
    def __init__(self, file: LineFile) -> None:
        self._file = file
        self.clears_first = True  # A job that goes on adds to its trace instead.

    def write(self, finished: Round, label: Callable[[int], str], **more: object) -> None:
        """Round 0 guesses nothing and gets no line, but it does clear an earlier run's trace."""
        if self.clears_first:
            self._file.keep(0)
            self.clears_first = False
        if finished.index > 0:
            self._file.append(json_line(more | _fields(finished, label)))


@contextmanager
def open_trace(path: Path) -> Iterator[Trace]:
    """Refuse a bad path now, yet leave things as they were if the run fails before it starts."""
    with closing(LineFile(path, "--trace")) as file:
        yield Trace(file)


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
