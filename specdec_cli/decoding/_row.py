"""A row of logits at a temperature, and quick ways to the few of its tokens that matter."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]
Tokens = NDArray[np.intp]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

ROUNDING = 1e-5  # Well above the relative error of any float32 step here.
_NEGLIGIBLE_LOG_WEIGHT = -20.7
_FEW = 4096  # So many tokens are quicker to weigh than to sift.
_COLUMNS = 2048


class Row:
    """A token's weight is its probability over the likeliest's. Under a billionth counts as 0."""

    def __init__(self, logits: Logits, temperature: float) -> None:
        self.logits = logits
        self.leader = int(logits.argmax())
        self._temperature = temperature
        self._best = logits[self.leader]
        reach = max(_NEGLIGIBLE_LOG_WEIGHT * temperature, -1e30)
        self._lowest = float(self._best + np.float32(reach))

    @functools.cached_property
    def counted(self) -> Flags:
        return self.logits >= self._lowest

    @functools.cached_property
    def worth_sifting(self) -> bool:
        """Return whether many tokens count, at a temperature that float32 can work with."""
        return 1e-3 < self._temperature < 1e3 and int(np.count_nonzero(self.counted)) > _FEW

    def above(self, floor: float) -> Flags:
        """Flag the tokens that count and reach the logit `floor`, or might after rounding."""
        return self.logits >= max(floor - self.margin(floor), self._lowest)

    def margin(self, logit: float) -> float:
        """Logits that differ by more than this give different weights."""
        return ROUNDING * (self._temperature + abs(float(self._best)) + abs(logit))

    def logit_of(self, weight: float) -> float:
        if not weight:
            return -math.inf
        return float(self._best) + self._temperature * math.log(min(weight, 1.0))

    def floor_of_top(self, count: int) -> float:
        """Return a logit that at least `count` tokens reach."""
        if len(self.logits) <= max(_FEW, count):
            return -math.inf
        tops = _column_tops(self.logits, max(_COLUMNS, 4 * count))
        return float(np.partition(tops, -count)[-count])

    def weights(self, tokens: Tokens) -> Floats:
        gaps: Floats = (self.logits[tokens] - self._best).astype(np.float64)
        return np.exp(gaps / self._temperature)

    def rough_weight(self, chosen: Flags) -> float:
        """Return the total weight of the chosen tokens, with a relative error under `ROUNDING`."""
        if np.count_nonzero(chosen) < len(chosen) // 8:
            return float(self._roughly(self.logits[np.flatnonzero(chosen)]).sum())
        return float((self._rough_weights * chosen).sum())

    @functools.cached_property
    def rough_total(self) -> float:
        return self.rough_weight(self.counted)

    @functools.cached_property
    def _rough_weights(self) -> Logits:
        return self._roughly(self.logits)

    def _roughly(self, logits: Logits) -> Logits:
        weights: Logits = logits - self._best
        if self._temperature != 1:
            weights *= np.float32(1 / self._temperature)
        np.exp(weights, out=weights)
        return weights


def leader_and_share(logits: Logits) -> tuple[int, float]:
    """Return the likeliest token and an estimate of its probability, in one pass."""
    tops = _column_tops(logits, _COLUMNS)
    place = int(tops.argmax())
    share = 1 / float(np.exp(tops - tops[place]).sum())
    if len(tops) == len(logits):
        return place, share
    if place >= _COLUMNS:
        return place + len(logits) - len(tops), share
    return place + _COLUMNS * int(logits[place::_COLUMNS].argmax()), share


def _column_tops(logits: Logits, columns: int) -> Logits:
    """Fold the logits into `columns` columns; return each one's maximum, then those left over."""
    whole = len(logits) - len(logits) % columns
    if not whole:
        return logits
    return np.concatenate([logits[:whole].reshape(-1, columns).max(axis=0), logits[whole:]])
