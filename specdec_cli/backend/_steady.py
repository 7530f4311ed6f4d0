"""Keeps a device's calls at one width.

Each change of width makes llama.cpp build its graph again, and CUDA capture it again. A few rows of
padding usually cost less.
"""

from collections.abc import Sequence
from dataclasses import dataclass

# A wider call is worth it if this many of them cost less extra than one more change would.
_HORIZON_CALLS = 16


@dataclass(frozen=True)
class DeviceCosts:
    by_width: dict[int, float]  # Seconds for a call that has the width of those before it.
    change: float  # What a change of width adds, over the calls that it slows.


class SteadyWidth:
    """Widens when it must, and narrows once the padding has cost as much as going there and back.

    So a run that guesses settles on one wide call, and plain decoding on the narrowest.
    """

    def __init__(self, costs: DeviceCosts) -> None:
        self._seconds, self._change = costs.by_width, costs.change
        self.restart()

    def restart(self) -> None:
        self._width = 0
        self._wasted: dict[int, float] = {}  # By each narrower width that would have done, since.

    def pick(self, widths: Sequence[int], tokens: int) -> int:
        """One of `widths` for a call of so many tokens."""
        seconds, enough = self._seconds, [width for width in widths if width >= tokens]
        if self._width not in enough:
            slack = self._change / _HORIZON_CALLS
            roomy = max(width for width in enough if seconds[width] <= seconds[enough[0]] + slack)
            self._width, self._wasted = roomy if self._width else enough[0], {}
            return self._width
        self._wasted = {
            width: self._wasted.get(width, 0.0) + seconds[self._width] - seconds[width]
            for width in enough
            if width < self._width
        }
        cheapest = max(self._wasted, key=self._wasted.__getitem__, default=0)
        if cheapest and self._wasted[cheapest] > 2 * self._change:
            self._width, self._wasted = cheapest, {}
        return self._width
