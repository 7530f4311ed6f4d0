"""How likely a guess is to be kept: a fitted prior, shifted by how this run's guesses fare."""

import math
from collections.abc import Iterable, Sequence
from operator import mul

from specdec_cli.decoding._records import Guess
from specdec_cli.drafting import _constants

Features = tuple[float, ...]


def lookup_features(length: int) -> Features:
    return 1.0, math.log(length)


def draft_features(certainty: float, agreeing: int, dissenting: int) -> Features:
    """`agreeing` or `dissenting` is the length of lookup's match, by what it says of the guess."""
    return 1.0, log_odds(certainty), math.log1p(agreeing), math.log1p(dissenting)


def overruling_features(length: int, certainty: float) -> Features:
    """Of lookup's guess, where the draft has another."""
    return 1.0, math.log(length), log_odds(certainty)


class Trust:
    """Learns how far off the prior is for one source, by Bayes' rule over a few shifts.

    A run of confident misses sinks a useless drafter within a few rounds, while the ordinary
    luck of a good one hardly moves it.
    """

    def __init__(self) -> None:
        self._beliefs = dict(_constants.BELIEF_IN_SHIFT)
        self._shift = 0.0

    def chance(self, weights: Features, features: Features) -> float:
        return logistic(sum(map(mul, weights, features), self._shift))

    def learn(self, guesses: Iterable[Guess], tokens: Sequence[int], source: str) -> None:
        """The tokens mark each guess up to the first wrong one, whether or not it was sent."""
        applied = self._shift
        for guess, token in zip(guesses, tokens, strict=False):
            if guess.source == source:
                self._count(log_odds(guess.confidence) - applied, guess.token == token)
            if guess.token != token:
                break

    def _forget(self, share: float) -> None:
        kept = (1 - share) / sum(self._beliefs.values())
        self._shift = 0.0
        for shift, initial in _constants.BELIEF_IN_SHIFT.items():
            self._beliefs[shift] = belief = kept * self._beliefs[shift] + share * initial
            self._shift += shift * belief

    def _count(self, prior: float, right: bool) -> None:
        for shift in self._beliefs:
            self._beliefs[shift] *= logistic(prior + shift if right else -prior - shift)
        self._forget(1 - _constants.TRUST_MEMORY)


def log_odds(chance: float) -> float:
    chance = min(max(chance, 1e-3), 1 - 1e-3)
    return math.log(chance / (1 - chance))


def logistic(value: float) -> float:
    return 1 / (1 + math.exp(-value))
