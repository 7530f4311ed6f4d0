"""Sampling as a pure function of logits, history and position, shared by target and draft."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]
Tokens = NDArray[np.intp]
Floats = NDArray[np.float64]

PENALTY_WINDOW = 64
# Tokens under a billionth of the likeliest one's probability are dropped before the costly steps.
_NEGLIGIBLE_LOG_RATIO = -20.7
_WORD = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15


@dataclass(frozen=True, slots=True)
class Distribution:
    tokens: Tokens  # Ascending.
    probabilities: Floats

    def at(self, tokens: Tokens) -> Floats:
        places = np.searchsorted(self.tokens, tokens).clip(max=len(self.tokens) - 1)
        return np.where(self.tokens[places] == tokens, self.probabilities[places], 0.0)

    def of(self, token: int) -> float:
        return float(self.at(np.array([token]))[0])


@dataclass(frozen=True, slots=True)
class Sampler:
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repeat_penalty: float = 1.0
    seed: int = 0

    def pick(self, logits: Logits, history: Sequence[int]) -> int:
        """The token that follows `history`."""
        if self.temperature == 0:
            return int(self.penalised(logits, history).argmax())
        return self.draw(self.distribution(logits, history), len(history))

    def draw(self, distribution: Distribution, position: int, stream: int = 0) -> int:
        return int(distribution.tokens[self._race(distribution, position, stream).argmax()])

    def scores(
        self, logits: Logits, history: Sequence[int], stream: int = 0
    ) -> tuple[Distribution, Floats]:
        """The distribution, and its tokens' scores on the scale of logits. The highest wins."""
        distribution = self.distribution(logits, history)
        if self.temperature == 0:
            return distribution, np.log(distribution.probabilities)
        return distribution, self.temperature * self._race(distribution, len(history), stream)

    def distribution(self, logits: Logits, history: Sequence[int]) -> Distribution:
        """After penalty, temperature and filters; at temperature 0, the unfiltered softmax."""
        logits = self.penalised(logits, history)
        temperature = self.temperature or 1.0
        best = logits.max()
        reach = np.float32(max(_NEGLIGIBLE_LOG_RATIO * temperature, -1e30))
        tokens = np.flatnonzero(logits >= best + reach)
        weights = np.exp((logits[tokens] - best).astype(np.float64) / temperature)
        if self.temperature > 0:
            kept = self._filter(weights)
            tokens, weights = tokens[kept], weights[kept]
        return Distribution(tokens, weights / weights.sum())

    def uniform(self, tokens: Tokens, position: int, stream: int) -> Floats:
        """Noise in (0, 1) that depends only on the seed, the position, the stream and the token."""
        key = _mix(_mix(_mix(self.seed + _GOLDEN) + position) + stream)
        bits = (tokens.astype(np.uint64) + np.uint64(1)) * np.uint64(_GOLDEN) + np.uint64(key)
        for shift, factor in _MIX_STEPS:
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
        return ((bits >> np.uint64(12)).astype(np.float64) + 0.5) / 2.0**52

    def _race(self, distribution: Distribution, position: int, stream: int) -> Floats:
        """Gumbel-max: the largest of these is a fair draw."""
        noise = self.uniform(distribution.tokens, position, stream)
        return np.log(distribution.probabilities / -np.log(noise))

    def _filter(self, weights: Floats) -> NDArray[np.bool_]:
        kept = weights >= self.min_p
        if self.top_k or self.top_p < 1:
            order = np.argsort(-weights, kind="stable")[: self.top_k or None]
            mass = weights[order].cumsum()
            needed = int(np.searchsorted(mass, self.top_p * mass[-1])) + 1
            ranked = np.zeros_like(kept)
            ranked[order[:needed]] = True
            kept &= ranked
        return kept

    def penalised(self, logits: Logits, history: Sequence[int]) -> Logits:
        if self.repeat_penalty == 1:
            return logits
        seen = [token for token in set(history[-PENALTY_WINDOW:]) if token < len(logits)]
        logits = logits.copy()
        values = logits[seen]
        logits[seen] = np.where(
            values > 0, values / self.repeat_penalty, values * self.repeat_penalty
        )
        return logits


# SplitMix64's finaliser. Changing the noise would change every seeded output.
_MIX_STEPS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def _mix(bits: int) -> int:
    bits &= _WORD
    for shift, factor in _MIX_STEPS:
        bits = (bits ^ (bits >> shift)) * factor & _WORD
    return bits
