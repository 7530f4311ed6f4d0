"""A draft model as a source of proposals, with the price of the next one."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from operator import eq

from specdec_cli.decoding._acceptance import Exact, Proposal
from specdec_cli.decoding._costs import CostCurve
from specdec_cli.decoding._pausing import Pausing
from specdec_cli.decoding._protocols import Model
from specdec_cli.decoding._sampling import Logits


class DraftModel:
    guesses_per_call = 1
    scores_ahead = True

    def __init__(
        self,
        model: Model,
        curve: CostCurve,
        rule: Exact,
        *,
        context: int,
        target_vocabulary: int,
        on_outgrown: Callable[[], None],
        holds: int = 0,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._context = context
        self._on_outgrown = on_outgrown
        self._model = model
        self._curve = curve
        self._rule = rule
        self._vocabulary = target_vocabulary
        self._clock = clock
        self._read = holds  # Tokens that the model is known to hold.
        self._fed: list[int] = []  # Guesses that it holds after those.
        self._rows: Iterator[Logits] = iter(())
        self._scored = 0  # How many guesses the next of those rows follows.

    def read(self, prompt: Sequence[int]) -> None:
        self._read = len(prompt)
        self._model.start(prompt)

    def begin_round(self, tokens: Sequence[int]) -> None:
        for token in self._fed:
            if self._read >= len(tokens) - 1 or tokens[self._read] != token:
                break
            self._read += 1
        self._fed, self._scored = [], 0

    def reaches(self, length: int) -> bool:
        """Whether the model was trained to continue a text this long."""
        if length >= self._context:
            self._on_outgrown()
        return length < self._context

    def has_scored(self, made: Sequence[int]) -> bool:
        """Whether an earlier batch already holds the proposal that follows `made`."""
        return 0 < self._scored == len(made) and self._fed[: len(made)] == made

    def price(self, tokens: Sequence[int]) -> tuple[float, float]:
        """Seconds for one step, and for catching up with `tokens` first."""
        step = self._curve.seconds(1, len(tokens))
        behind = len(tokens) - self._read
        return step, self._curve.seconds(behind, len(tokens)) - step if behind > 1 else 0.0

    def forget_timings(self) -> None:
        self._curve.forget()

    def propose(
        self, tokens: Sequence[int], made: Sequence[int], likely: Sequence[int]
    ) -> Pausing[Proposal]:
        """What follows `made`. The same batch scores `likely`, in case the guesses go that way."""
        if self.has_scored(made):
            row = next(self._rows)
        else:
            fed = sum(takewhile(bool, map(eq, self._fed, made)))
            width = max(len(tokens) - self._read + len(made) - fed, 1)
            began = self._clock()
            self._fed, self._read = [*made, *likely], len(tokens)
            self._rows = self._model.score(tokens, self._fed, len(likely) + 1)
            yield
            row = next(self._rows)
            if not self._scored:  # One timing a round is enough, and filtering it takes time.
                self._curve.observe(width + len(likely), len(tokens), self._clock() - began)
        self._scored = len(made) + 1
        return self._rule.propose(row[: self._vocabulary], [*tokens, *made], len(tokens))
