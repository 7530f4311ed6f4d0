"""Sampling as a pure function of logits, history and position, shared by target and draft."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from specdec_cli.decoding import _noise
from specdec_cli.decoding._row import FEW, Floats, Row, Tokens
from specdec_cli.decoding._row import Logits as Logits

PENALTY_WINDOW = 64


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
        if self.top_k or self.top_p < 1 or self.min_p:
            return self.draw(self.distribution(logits, history), len(history))
        row = Row(self.penalised(logits, history), self.temperature)
        tokens = self._contenders(row, len(history))
        return self.draw(Distribution(tokens, row.weights(tokens)), len(history))

    def draw(self, distribution: Distribution, position: int, stream: int = 0) -> int:
        return int(distribution.tokens[self._race(distribution, position, stream).argmax()])

    def scores(
        self, logits: Logits, history: Sequence[int], stream: int = 0
    ) -> tuple[Distribution, Floats]:
        """The distribution, and its tokens' scores on the scale of logits. The highest wins."""
        distribution = self.distribution(logits, history)
        if self.temperature == 0:
            return distribution, np.log(distribution.probabilities)
        race = self._race(distribution, len(history), stream)
        return distribution, self.temperature * np.log(race)

    def distribution(self, logits: Logits, history: Sequence[int]) -> Distribution:
        """After penalty, temperature and filters; at temperature 0, the unfiltered softmax."""
        row = Row(self.penalised(logits, history), self.temperature or 1.0)
        if self.temperature == 0:
            tokens = np.flatnonzero(row.above())
            weights = row.weights(tokens)
        else:
            tokens, weights = self._filtered(row)
        return Distribution(tokens, weights / weights.sum())

    def uniform(self, tokens: Tokens, position: int, stream: int) -> Floats:
        return _noise.uniform(tokens, _noise.key_of(self.seed, position, stream))

    def _race(self, distribution: Distribution, position: int, stream: int) -> Floats:
        """Gumbel-max, without its logarithm: the largest of these is a fair draw."""
        noise = self.uniform(distribution.tokens, position, stream)
        return distribution.probabilities / -np.log(noise)

    def _contenders(self, row: Row, position: int) -> Tokens:
        """The tokens that could win the race: the lucky ones, and those that need little luck."""
        counted = row.above()
        if np.count_nonzero(counted) <= 4 * FEW:
            return np.flatnonzero(counted)
        lucky = counted & _noise.lucky(len(counted), _noise.key_of(self.seed, position, 0))
        lucky[row.leader] = True
        tokens = np.flatnonzero(lucky)
        bar = float(self._race(Distribution(tokens, row.weights(tokens)), position, 0).max())
        return np.flatnonzero(lucky | row.above(row.logit_of(bar / _noise.LUCK)))

    def _filtered(self, row: Row) -> tuple[Tokens, Floats]:
        if self.top_p < 1 and not self.top_k:
            heads = row.heads(self.top_p)
        else:
            floor = row.floor_of_top(self.top_k) if self.top_k else row.logit_of(self.min_p)
            heads = iter([(np.flatnonzero(row.above(floor)), 0.0, 0.0)])
        while True:
            tokens, rest, error = next(heads)
            weights = row.weights(tokens)
            if (ranked := self._ranked(weights, rest, error)) is not None:
                kept = ranked & (weights >= self.min_p)
                return tokens[kept], weights[kept]

    def _ranked(self, weights: Floats, rest: float, error: float) -> NDArray[np.bool_] | None:
        """What top-k and top-p keep. None if the `error` of the other tokens' weight decides."""
        if not self.top_k and self.top_p == 1:
            return np.ones(len(weights), np.bool_)
        descending = np.sort(weights)[::-1][: self.top_k or None]
        mass = descending.cumsum()
        goal = self.top_p * (mass[-1] + rest)
        last, at_most = np.searchsorted(mass, [goal - error, goal + error])
        if not last == at_most < len(mass):
            return None
        kept: NDArray[np.bool_] = weights > descending[last]
        tied = np.flatnonzero(weights == descending[last])  # The lowest ids go first.
        kept[tied[: last + 1 - np.count_nonzero(kept)]] = True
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
