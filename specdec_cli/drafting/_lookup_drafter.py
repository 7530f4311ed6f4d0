"""Guesses that the text goes on as it did where it was seen before."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from specdec_cli.decoding._records import Guess, Round
from specdec_cli.drafting import _constants, _odds
from specdec_cli.drafting._earlier_answers import EarlierAnswers
from specdec_cli.drafting._lookup import Lookup
from specdec_cli.drafting._protocols import Budget

SOURCE = "lookup"


class Continuation(NamedTuple):
    tokens: list[int]
    chances: list[float]
    length: int  # Of the match that the first token follows.

    def first(self) -> Guess:
        return Guess(self.tokens[0], SOURCE, self.chances[0])

    def guesses(self) -> Iterator[Guess]:
        return map(Guess, self.tokens, repeat(SOURCE), self.chances)

    def after(self, token: int) -> "Continuation":
        if self.tokens[:1] != [token]:
            return NOTHING
        return Continuation(self.tokens[1:], self.chances[1:], self.length + 1)


NOTHING = Continuation([], [], 0)


class LookupDrafter:
    def __init__(
        self,
        predicted: Sequence[int] = (),
        trust: _odds.Trust | None = None,
        earlier: EarlierAnswers | None = None,
    ) -> None:
        self.lookup = Lookup(predicted)
        self.trust = trust or _odds.Trust()
        self._earlier = None if predicted else earlier
        self._prompt: list[int] = []
        self._answer: list[int] = []
        self._offered = NOTHING

    def prepare(self, prompt: Sequence[int], budget: Budget, seconds: float) -> None:
        if self._earlier:
            self._prompt = list(prompt)
            for answer in reversed(self._earlier.to_prompts_like(prompt)):
                self.lookup.include(answer)
        self.lookup.read(prompt)

    def guesses(self, tokens: Sequence[int], budget: Budget) -> Iterator[Guess]:
        made: list[int] = []
        while (free := self.continuation(tokens, made, budget.room)).tokens:
            yield from free.guesses()
            made += free.tokens

    def continuation(self, tokens: Sequence[int], made: Sequence[int], limit: int) -> Continuation:
        self.lookup.read(tokens)
        match = self.lookup.match(made, limit)
        chances, reach = [], 1.0
        for length in range(match.length, match.length + len(match.tokens)):
            chances.append(self.trust.chance(_constants.LOOKUP_ODDS, _odds.lookup_features(length)))
            if (reach := reach * chances[-1]) < _constants.HOPELESS_CHANCE:
                break
        free = Continuation(match.tokens[: len(chances)], chances, match.length)
        if not made:
            self._offered = free
        return free

    def observe(self, finished: Round) -> None:
        self.trust.learn(self._offered.guesses(), finished.tokens, SOURCE)
        self._offered = NOTHING
        self._answer += finished.tokens
        if self._earlier and finished.finish_reason:
            self._earlier.add(self._prompt, self._answer)
