"""What a model call costs: calibrated once, then corrected by the calls that really run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Standard deviations, in log seconds, for the curve's level, its steepness and each size's step.
_CALIBRATION_ERROR = (0.5, 0.09, 0.03)
_DRIFT_PER_CALL = (0.04, 0.005, 0.002)
_TIMING_NOISE = 0.12
_LARGEST_STALL = 0.25  # A slower call counts in full only if the one before it was slow too.
_CHANGE_OF_SPEED = 0.4  # A larger surprise than this reopens what earlier calls had settled.
_BULK_ATTENTION = 0.25  # Half the context on average, at about twice the speed.


@dataclass(frozen=True)
class Costs:
    """Seconds, as measured with `context` tokens in the cache."""

    by_size: Mapping[int, float]  # Every batch size from 1 up; a padded one costs as its padding.
    context: int = 0
    per_row_and_token: float = 0.0  # What each further token of context adds to each row.
    prefill_per_token: float = 0.0
    replays: bool = False  # Whether a rollback must decode the kept tokens again.
    restore_seconds: float = 0.0  # What such a rollback costs besides.


class CostCurve:
    """A Kalman filter on the calibration's error.

    It first blames a surprise on the whole machine, which leaves the best draft length as it was.
    Only what differs between sizes bends the curve.
    """

    def __init__(self, costs: Costs) -> None:
        self.costs = costs
        self.largest_batch = max(costs.by_size)
        self.beside: CostCurve | None = None  # Another model's curve on the same machine.
        # How many sequences share a call. Each is charged as if the others sent as many rows.
        self.sharing = 1
        sizes = np.arange(1, self.largest_batch + 1)
        self._calibrated = np.array([costs.by_size[size] for size in sizes.tolist()])
        self._attention = costs.per_row_and_token * sizes
        level, slope = np.ones(self.largest_batch), np.log(sizes / 2)
        shapes = np.array(
            [np.outer(level, level), np.outer(slope, slope), np.eye(self.largest_batch)]
        )
        self._first_doubt = np.tensordot(np.square(_CALIBRATION_ERROR), shapes, 1)  # (size, size)
        self._drift = np.tensordot(np.square(_DRIFT_PER_CALL), shapes, 1)
        self._last_surprise = 0.0
        self.forget()

    def forget(self) -> None:
        """Go back to the calibration, or below it if the machine has proved quicker since."""
        level = min(self.beside._factors[0], 1.0) if self.beside else 1.0
        self._doubt = self._first_doubt.copy()
        self._factors: NDArray[np.float64] = np.full(self.largest_batch, level)

    def seconds(self, size: int, context: int) -> float:
        """One sequence's share of a call in which it has `size` rows."""
        if size > self.largest_batch:
            return max(
                self.seconds(1, context) + self.prefill_seconds(size),
                self.seconds(self.largest_batch, context),
            )
        return self._whole_call(size * self.sharing, context) / self.sharing

    def at_every_size(self, context: int) -> list[float]:
        """`seconds` from size 1 to the largest."""
        if self.sharing > 1:
            return [self.seconds(size, context) for size in range(1, self.largest_batch + 1)]
        attended = self._calibrated + self._attention * (context - self.costs.context)
        seconds: list[float] = (np.maximum(attended, self._calibrated / 2) * self._factors).tolist()
        return seconds

    def replay_seconds(self, kept: int, context: int) -> float:
        """What a miss adds to the next call, after a round that gave `kept` tokens."""
        costs = self.costs
        return costs.restore_seconds + self.seconds(kept, context) if costs.replays else 0.0

    def prefill_seconds(self, tokens: int) -> float:
        # Calibration read `context` tokens; attention makes a longer prompt dearer per token.
        attention = self.costs.per_row_and_token * (tokens - self.costs.context) * _BULK_ATTENTION
        return tokens * (self.costs.prefill_per_token + max(attention, 0)) * float(self._factors[0])

    def observe(self, size: int, context: int, seconds: float) -> None:
        """Learn from one sequence's timing, unless it may hold other sequences' work."""
        if self.sharing == 1:
            self.observe_whole_call(size, context, seconds)

    def observe_whole_call(self, size: int, context: int, seconds: float) -> None:
        if size > self.largest_batch or seconds <= 0:
            return
        surprise = math.log(seconds / self._whole_call(size, context))
        believed = min(surprise, max(self._last_surprise, _LARGEST_STALL))
        self._last_surprise = surprise
        self._doubt += self._first_doubt if abs(believed) > _CHANGE_OF_SPEED else self._drift
        shared = self._doubt[size - 1].copy()
        gain = shared / (shared[size - 1] + _TIMING_NOISE**2)
        self._factors *= np.exp(gain * believed)
        self._doubt -= gain[:, None] * shared

    def _whole_call(self, rows: int, context: int) -> float:
        costs, size = self.costs, min(rows, self.largest_batch)
        measured = costs.by_size[size]
        attention = costs.per_row_and_token * size * (context - costs.context)
        seconds = max(measured + attention, measured / 2) * float(self._factors[size - 1])
        return seconds * (rows / size)
