"""A row of logits at a temperature, and quick ways to the few of its tokens that matter."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]
Tokens = NDArray[np.intp]
Floats = NDArray[np.float64]

_NEGLIGIBLE_LOG_WEIGHT = -20.7
FEW = 2048  # So many tokens are quicker to weigh than to sift.
_COLUMNS = 2048
_HEAD_SHARES = (1e-4, 1e-5, 1e-6)  # Of the whole weight, what a token of the head must have.
_ROUNDING = 1e-5  # Well above the relative error of any float32 step here.


class Row:
    """The best token weighs 1. Tokens under a billionth of that do not count."""

    def __init__(self, logits: Logits, temperature: float) -> None:
        self._logits = logits
        self._temperature = temperature
        self.leader = int(logits.argmax())
        self._best = logits[self.leader]
        reach = max(_NEGLIGIBLE_LOG_WEIGHT * temperature, -1e30)
        self._lowest = float(self._best + np.float32(reach))

    def above(self, floor: float = -math.inf) -> NDArray[np.bool_]:
        """Which tokens count and reach the logit `floor`. Every other weighs less than `floor`."""
        margin = _ROUNDING * (self._temperature + abs(float(self._best)) + abs(floor))
        return self._logits >= max(floor - margin, self._lowest)

    def weights(self, tokens: Tokens) -> Floats:
        return np.exp((self._logits[tokens] - self._best).astype(np.float64) / self._temperature)

    def logit_of(self, weight: float) -> float:
        if not weight:
            return -math.inf
        return float(self._best) + self._temperature * math.log(min(weight, 1.0))

    def floor_of_top(self, count: int) -> float:
        """A logit that at least `count` tokens reach."""
        if len(self._logits) <= max(FEW, count):
            return -math.inf
        tops = _column_tops(self._logits, max(_COLUMNS, 4 * count))
        return float(np.partition(tops, -count)[-count])

    def heads(self, share: float) -> Iterator[tuple[Tokens, float, float]]:
        """Ever more of the likeliest tokens, which hold `share` of the weight; at last, all.

        With each come the weight of the others, and how wrong that may be.
        """
        counted = self.above()
        if np.count_nonzero(counted) > FEW and 1e-3 < self._temperature < 1e3:
            rough = self._logits - self._best
            rough *= np.float32(1 / self._temperature)
            np.exp(rough, out=rough)
            rough *= counted
            total = float(rough.sum())
            for least in _HEAD_SHARES:
                tokens = np.flatnonzero(self.above(self.logit_of(least * total)))
                if rough[tokens].sum() > share * total:
                    rough[tokens] = 0
                    rest = float(rough.sum())
                    yield tokens, rest, _ROUNDING * rest + 1e-10 * total
                    break
        yield np.flatnonzero(counted), 0.0, 0.0


def leaders_share(logits: Logits) -> float:
    """The best token's share of the softmax, leaving out most of the unlikeliest."""
    tops = _column_tops(logits, _COLUMNS)
    return 1 / float(np.exp(tops - tops.max()).sum())


def _column_tops(logits: Logits, columns: int) -> Logits:
    """Written in rows, the best logit of each column. Nearly all likely tokens are among these."""
    whole = len(logits) - len(logits) % columns
    if not whole:
        return logits
    return np.concatenate([logits[:whole].reshape(-1, columns).max(axis=0), logits[whole:]])
