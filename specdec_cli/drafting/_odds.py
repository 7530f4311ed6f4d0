"""How likely a guess is to be kept: a fitted prior, shifted by how this run's guesses fare."""

import math

_LEARNING_RATE = 0.25
_LARGEST_SHIFT = 6.0


def log_odds(chance: float) -> float:
    chance = min(max(chance, 1e-3), 1 - 1e-3)
    return math.log(chance / (1 - chance))


# Logistic fits to the default pair's greedy output; docs/performance.md has the method.
def of_lookup(length: int) -> float:
    return -1.4 + 1.7 * math.log(length)


def of_draft(certainty: float, agreeing: int = 0, dissenting: int = 0) -> float:
    """`agreeing` or `dissenting` is the length of lookup's match, by what it says of the guess."""
    return (
        0.5 + 0.8 * log_odds(certainty) + 0.6 * math.log1p(agreeing) - 0.6 * math.log1p(dissenting)
    )


def of_lookup_against_draft(length: int, certainty: float) -> float:
    return -3.0 + 1.3 * math.log(length) - 0.4 * log_odds(certainty)


class Trust:
    """Learns how far off the prior is for one source."""

    def __init__(self) -> None:
        self.shift = 0.0

    def chance(self, prior_log_odds: float) -> float:
        return 1 / (1 + math.exp(-prior_log_odds - self.shift))

    def learn(self, chance: float, right: bool) -> None:
        self.shift += _LEARNING_RATE * (right - chance)
        self.shift = max(-_LARGEST_SHIFT, min(self.shift, _LARGEST_SHIFT))
