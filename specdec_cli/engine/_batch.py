"""Several answers that are written at once, a round at a time."""

from threading import Event

from specdec_cli.engine._engine import Engine
from specdec_cli.engine._generation import Generation, Step
from specdec_cli.engine._submission import Submission


class Batch:
    """Up to `engine.parallel` generations run together, and the others wait in their order."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: dict[Submission, Generation] = {}

    def __len__(self) -> int:
        return len(self._open)

    def add(
        self, generation: Generation, cancel: Event | None = None, *, reuse: bool = True
    ) -> None:
        """Without `reuse`, the whole prompt is prefilled, whatever is cached."""
        submission = generation.submission(cancel, reuse=reuse)
        self._open[submission] = generation
        self._engine.submit(submission)

    def step(self) -> list[tuple[Generation, Step | Exception]]:
        """Make one forward pass, and return what came of it, which may be nothing yet.

        A generation leaves with a step that has a finish reason, or with an exception, such as
        `Cancelled`. Neither touches the others.
        """
        results: list[tuple[Generation, Step | Exception]] = []
        for submission, outcome in self._engine.step():
            if not (generation := self._open.get(submission)):
                continue
            try:
                result = outcome if isinstance(outcome, Exception) else generation.take(outcome)
            except Exception as error:
                result = error
            results.append((generation, result))
            if isinstance(result, Exception) or result.round.finish_reason:
                self._drop(submission)
        return results

    def close(self) -> None:
        """Drop the generations that have not finished."""
        for submission in list(self._open):
            self._drop(submission)

    def _drop(self, submission: Submission) -> None:
        self._engine.withdraw(submission)
        self._open.pop(submission).close()
