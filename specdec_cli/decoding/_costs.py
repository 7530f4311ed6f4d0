"""What a model call costs: calibrated once, then corrected by the calls that really run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

# Standard deviations, in log seconds, for the curve's level, its steepness and each width's step.
_CALIBRATION_ERROR = (0.5, 0.06, 0.03)
_DRIFT_PER_CALL = (0.04, 0.005, 0.002)
_TIMING_NOISE = 0.12
_LARGEST_SURPRISE = 2.5  # Deviations: one stall of a busy machine must not rewrite the curve.
_BULK_ATTENTION = 0.25  # Half the context on average, at about twice the speed.


@dataclass(frozen=True)
class Costs:
    """Seconds, as measured with `context` tokens in the cache."""

    by_width: Mapping[int, float]  # Every width from 1 up; a padded one costs as its padding.
    context: int = 0
    per_row_and_token: float = 0.0  # What each further token of context adds to each row.
    prefill_per_token: float = 0.0
    replays: bool = False  # Whether a rollback must decode the kept tokens again.


class CostCurve:
    """A Kalman filter on the calibration's error.

    It first blames a surprise on the whole machine, which leaves the best draft length as it was.
    Only what differs between widths bends the curve.
    """

    def __init__(self, costs: Costs) -> None:
        self.costs = costs
        self.widest = max(costs.by_width)
        self.forget()

    def forget(self) -> None:
        """Go back to the calibration."""
        widths = np.arange(1, self.widest + 1)
        level, slope = np.ones(self.widest), np.log(widths / 2)
        shapes = np.array([np.outer(level, level), np.outer(slope, slope), np.eye(self.widest)])
        self._doubt = np.tensordot(np.square(_CALIBRATION_ERROR), shapes, 1)  # (width, width)
        self._drift = np.tensordot(np.square(_DRIFT_PER_CALL), shapes, 1)
        self._factors = np.ones(self.widest)

    def seconds(self, width: int, context: int) -> float:
        costs = self.costs
        if width > self.widest:
            return self.seconds(1, context) + self.prefill_seconds(width)
        measured = costs.by_width[width]
        attention = costs.per_row_and_token * width * (context - costs.context)
        return max(measured + attention, measured / 2) * float(self._factors[width - 1])

    def prefill_seconds(self, tokens: int) -> float:
        # Calibration read `context` tokens; attention makes a longer prompt dearer per token.
        attention = self.costs.per_row_and_token * (tokens - self.costs.context) * _BULK_ATTENTION
        return tokens * (self.costs.prefill_per_token + max(attention, 0)) * float(self._factors[0])

    def observe(self, width: int, context: int, seconds: float) -> None:
        if width > self.widest or seconds <= 0:
            return
        self._doubt += self._drift
        shared = self._doubt[width - 1].copy()
        variance = shared[width - 1] + _TIMING_NOISE**2
        largest = _LARGEST_SURPRISE * math.sqrt(variance)
        surprise = max(-largest, min(math.log(seconds / self.seconds(width, context)), largest))
        self._factors *= np.exp(shared / variance * surprise)
        self._doubt -= np.outer(shared, shared) / variance
