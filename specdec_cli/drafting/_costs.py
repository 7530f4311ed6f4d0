"""What a model call costs: calibrated once, then corrected by the calls that really run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

# Shares of each surprise that go to all widths, to the curve's steepness, and to that width.
_LEVEL_RATE, _SLOPE_RATE, _STEP_RATE = 0.25, 0.08, 0.06
_BULK_ATTENTION = 0.25  # Half the context on average, at about twice the speed.
_LARGEST_SURPRISE = 0.4  # One stall of a busy machine must not rewrite the curve.


@dataclass(frozen=True)
class Costs:
    """Seconds, as measured with `context` tokens in the cache."""

    by_width: Mapping[int, float]  # Every width from 1 up; a padded one costs as its padding.
    context: int = 0
    per_row_and_token: float = 0.0  # What each further token of context adds to each row.
    prefill_per_token: float = 0.0
    replays: bool = False  # Whether a rollback must decode the kept tokens again.


class CostCurve:
    def __init__(self, costs: Costs) -> None:
        self.costs = costs
        self.widest = max(costs.by_width)
        self._level = 0.0
        self._slope = 0.0
        self._steps = dict.fromkeys(costs.by_width, 0.0)

    def seconds(self, width: int, context: int) -> float:
        costs = self.costs
        if width > self.widest:
            return self.seconds(1, context) + self.prefill_seconds(width)
        measured = costs.by_width[width]
        attention = costs.per_row_and_token * width * (context - costs.context)
        correction = self._level + self._slope * _leverage(width) + self._steps[width]
        return max(measured + attention, measured / 2) * math.exp(correction)

    def prefill_seconds(self, tokens: int) -> float:
        # Calibration read `context` tokens; attention makes a longer prompt dearer per token.
        attention = self.costs.per_row_and_token * (tokens - self.costs.context) * _BULK_ATTENTION
        return tokens * (self.costs.prefill_per_token + max(attention, 0)) * math.exp(self._level)

    def observe(self, width: int, context: int, seconds: float) -> None:
        if width > self.widest or seconds <= 0:
            return
        surprise = math.log(seconds / self.seconds(width, context))
        surprise = max(-_LARGEST_SURPRISE, min(surprise, _LARGEST_SURPRISE))
        self._level += _LEVEL_RATE * surprise
        self._slope += _SLOPE_RATE * surprise * _leverage(width)
        self._steps[width] += _STEP_RATE * surprise


def _leverage(width: int) -> float:
    return math.log(width / 2)
