"""Guesses that the text goes on as it did where it was seen before."""

from collections.abc import Iterator, Sequence

from specdec_cli.decoding._records import Guess, Round
from specdec_cli.drafting import _odds
from specdec_cli.drafting._lookup import Lookup, Match
from specdec_cli.drafting._protocols import Budget

SOURCE = "lookup"


class LookupDrafter:
    def __init__(self, predicted: Sequence[int] = (), trust: _odds.Trust | None = None) -> None:
        self.lookup = Lookup(predicted)
        self.trust = trust or _odds.Trust()
        self._offered: list[Guess] = []

    def prepare(self, prompt: Sequence[int], budget: Budget, seconds: float) -> None:
        self.lookup.read(prompt)

    def guesses(self, tokens: Sequence[int], budget: Budget) -> Iterator[Guess]:
        made: list[int] = []
        while free := self.continuation(tokens, made, budget.room)[1]:
            yield from free
            made += [guess.token for guess in free]

    def continuation(
        self, tokens: Sequence[int], made: Sequence[int], limit: int
    ) -> tuple[Match, list[Guess]]:
        self.lookup.read(tokens)
        match = self.lookup.match(made, limit)
        free = [
            Guess(token, SOURCE, self.trust.chance(_odds.of_lookup(match.length + ahead)))
            for ahead, token in enumerate(match.tokens)
        ]
        if not made:
            self._offered = free
        return match, free

    def observe(self, finished: Round) -> None:
        self.trust.learn(self._offered, finished.tokens, SOURCE)
        self._offered = []
