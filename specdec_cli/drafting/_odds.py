"""How likely a guess is to be kept: a fitted prior, shifted by how this run's guesses fare."""

import math
from collections.abc import Sequence

from specdec_cli.decoding._records import Guess

_BELIEF_IN_SHIFT = {-8.0: 0.005, -3.0: 0.02, -1.0: 0.15, 0.0: 0.635, 1.0: 0.15, 2.5: 0.04}
_FORGETTING = 0.02  # The text changes character as it goes.


def log_odds(chance: float) -> float:
    chance = min(max(chance, 1e-3), 1 - 1e-3)
    return math.log(chance / (1 - chance))


# Logistic fits to the default pair's greedy output; docs/performance.md has the method.
def of_lookup(length: int) -> float:
    return -1.35 + math.log(length)


def of_draft(certainty: float, agreeing: int = 0, dissenting: int = 0) -> float:
    """`agreeing` or `dissenting` is the length of lookup's match, by what it says of the guess."""
    return (
        0.3
        + 0.95 * log_odds(certainty)
        + 0.25 * math.log1p(agreeing)
        - 0.15 * math.log1p(dissenting)
    )


def of_lookup_against_draft(length: int, certainty: float) -> float:
    return -3.35 + 0.7 * math.log(length) - 0.3 * log_odds(certainty)


class Trust:
    """Learns how far off the prior is for one source, by Bayes' rule over a few shifts.

    A run of confident misses sinks a useless drafter within a few rounds, while the ordinary
    luck of a good one hardly moves it.
    """

    def __init__(self) -> None:
        self._beliefs = dict(_BELIEF_IN_SHIFT)
        self._shift = 0.0

    def chance(self, prior_log_odds: float) -> float:
        return _logistic(prior_log_odds + self._shift)

    def learn(self, guesses: Sequence[Guess], tokens: Sequence[int], source: str) -> None:
        """The tokens mark each guess up to the first wrong one, whether or not it was sent."""
        applied = self._shift
        for guess, token in zip(guesses, tokens, strict=False):
            if guess.source == source:
                prior = log_odds(guess.confidence) - applied
                sign = 1 if guess.token == token else -1
                for shift in self._beliefs:
                    self._beliefs[shift] *= _logistic(sign * (prior + shift))
                self.forget(_FORGETTING)
            if guess.token != token:
                break

    def forget(self, share: float) -> None:
        total = sum(self._beliefs.values())
        for shift, initial in _BELIEF_IN_SHIFT.items():
            self._beliefs[shift] = (1 - share) * self._beliefs[shift] / total + share * initial
        self._shift = sum(shift * belief for shift, belief in self._beliefs.items())


def _logistic(value: float) -> float:
    return 1 / (1 + math.exp(-value))
