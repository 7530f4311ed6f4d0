"""Lets an answer go on when its draft model fails in the middle of it."""

from collections.abc import Callable, Iterator, Sequence

from specdec_cli._errors import SpecdecError
from specdec_cli.decoding._records import Guess, Round
from specdec_cli.drafting._protocols import Budget, Drafter

OnFailure = Callable[[SpecdecError], None]


class WithFallback:
    """After `drafter` fails, `fallback` guesses alone. `on_failure` may end the answer instead."""

    def __init__(self, drafter: Drafter, fallback: Drafter | None, on_failure: OnFailure) -> None:
        self._drafter: Drafter | None = drafter
        self._fallback, self._on_failure = fallback, on_failure

    def prepare(self, prompt: Sequence[int], budget: Budget, seconds: float) -> None:
        try:
            if self._drafter:
                self._drafter.prepare(prompt, budget, seconds)
        except SpecdecError as error:
            self._fall_back(error)

    def guesses(self, tokens: Sequence[int], budget: Budget) -> Iterator[Guess | None]:
        try:
            if self._drafter:
                yield from self._drafter.guesses(tokens, budget)
        except SpecdecError as error:
            self._fall_back(error)

    def observe(self, finished: Round) -> None:
        if self._drafter:
            self._drafter.observe(finished)

    def _fall_back(self, error: SpecdecError) -> None:
        self._on_failure(error)
        self._drafter = self._fallback
