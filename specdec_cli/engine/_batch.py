"""Several answers that are written at once, a round at a time."""

from collections import deque
from collections.abc import Generator
from threading import Event

from specdec_cli.engine._engine import Engine
from specdec_cli.engine._generation import Generation, Step


class Batch:
    """Up to `engine.parallel` generations run together, and the others wait in their order."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: deque[tuple[Generation, Generator[Step, None, None]]] = deque()

    def __len__(self) -> int:
        return len(self._open)

    def add(
        self, generation: Generation, cancel: Event | None = None, *, reuse: bool = True
    ) -> None:
        """Without `reuse`, the whole prompt is prefilled, whatever is cached."""

        def steps() -> Generator[Step, None, None]:
            if not reuse:
                self._engine.clear()
            yield from generation.steps(cancel)

        self._open.append((generation, steps()))

    def step(self) -> list[tuple[Generation, Step | Exception]]:
        """Make one forward pass, and return what came of it, which may be nothing yet.

        A generation leaves with a step that has a finish reason, or with an exception, such as
        `Cancelled`. Neither touches the others.
        """
        generation, steps = self._open[0]
        try:
            outcome: Step | Exception = next(steps)
            if isinstance(outcome, Step) and not outcome.round.finish_reason:
                return [(generation, outcome)]
            next(steps, None)
        except Exception as error:
            outcome = error
        self._open.popleft()
        return [(generation, outcome)]

    def close(self) -> None:
        """Drop the generations that have not finished."""
        while self._open:
            self._open.pop()[1].close()
