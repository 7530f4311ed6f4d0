"""Sampling as a pure function of logits, history and position, shared by target and draft."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specdec_cli.decoding import _noise
from specdec_cli.decoding._filters import Filters
from specdec_cli.decoding._row import Floats, Row, Tokens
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
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    answer_start: int = 0  # Those two penalties count the history's tokens from here on.

    def pick(self, logits: Logits, history: Sequence[int]) -> int:
        """Return the token that follows `history`."""
        if self.temperature == 0:
            return int(self.penalised(logits, history).argmax())
        row = Row(self.penalised(logits, history), self.temperature)
        kept = self._filters.apply_quickly(row)
        if kept is None and (token := self._pick_among_many(row, len(history))) is not None:
            return token
        tokens, weights = kept or self._filters.apply(row)
        return self.draw(Distribution(tokens, weights / weights.sum()), len(history))

    def draw(self, distribution: Distribution, position: int, stream: int = 0) -> int:
        return int(distribution.tokens[self._race(distribution, position, stream).argmax()])

    def scores(
        self, logits: Logits, history: Sequence[int], stream: int = 0
    ) -> tuple[Distribution, Floats]:
        """Return the distribution and its tokens' scores, as logits. The highest wins."""
        distribution = self.distribution(logits, history)
        if self.temperature == 0:
            return distribution, np.log(distribution.probabilities)
        race = self._race(distribution, len(history), stream)
        return distribution, self.temperature * np.log(race)

    def distribution(self, logits: Logits, history: Sequence[int]) -> Distribution:
        """Apply penalties, temperature and filters. Temperature 0 gives the whole softmax."""
        row = Row(self.penalised(logits, history), self.temperature or 1.0)
        if self.temperature == 0:
            tokens = np.flatnonzero(row.counted)
            weights = row.weights(tokens)
        else:
            tokens, weights = self._filters.apply(row)
        return Distribution(tokens, weights / weights.sum())

    def uniform(self, tokens: Tokens, position: int, stream: int) -> Floats:
        return _noise.uniform(tokens, _noise.key_of(self.seed, position, stream))

    def _race(self, distribution: Distribution, position: int, stream: int) -> Floats:
        """Return Gumbel-max's scores without their logarithm. The largest is a fair draw."""
        noise = self.uniform(distribution.tokens, position, stream)
        return distribution.probabilities / -np.log(noise)

    def _pick_among_many(self, row: Row, position: int) -> int | None:
        """Return Gumbel-max's winner without scoring every token, or None if top-p is unclear.

        Only a token with high noise, or one that is likely enough without it, can win.
        """
        if self.min_p:
            return None
        noisy = _noise.is_high(row.counted, _noise.key_of(self.seed, position, 0))
        noisy[row.leader] = True
        running = row.counted
        while True:
            tokens = np.flatnonzero(running & noisy)
            bar = self._race(Distribution(tokens, row.weights(tokens)), position, 0).max()
            likely = row.above(row.logit_of(bar / _noise.HIGH_NOISE_ODDS))
            tokens = np.flatnonzero(running & (noisy | likely))
            winner = self.draw(Distribution(tokens, row.weights(tokens)), position)
            kept = self._filters.keeps(row, winner)
            if kept is not False:
                return winner if kept else None
            running = row.logits > row.logits[winner]

    @property
    def _filters(self) -> Filters:
        return Filters(self.top_k, self.top_p, self.min_p)

    def penalised(self, logits: Logits, history: Sequence[int]) -> Logits:
        """Return the logits after the repeat penalty and then OpenAI's two, as llama.cpp does."""
        counts_answer = self.presence_penalty or self.frequency_penalty
        if self.repeat_penalty == 1 and not counts_answer:
            return logits
        logits = logits.copy()
        if self.repeat_penalty != 1:
            seen = [token for token in set(history[-PENALTY_WINDOW:]) if token < len(logits)]
            values = logits[seen]
            logits[seen] = np.where(
                values > 0, values / self.repeat_penalty, values * self.repeat_penalty
            )
        if counts_answer:
            answer = np.array(history[self.answer_start :], np.intp)
            tokens, counts = np.unique(answer[answer < len(logits)], return_counts=True)
            logits[tokens] -= self.presence_penalty + self.frequency_penalty * counts
        return logits
