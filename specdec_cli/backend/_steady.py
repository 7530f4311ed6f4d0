"""Keeps a device's calls at one batch size.

Each change of size makes llama.cpp build its graph again, and CUDA capture it again. A few rows of
padding usually cost less.
"""

from collections.abc import Sequence
from dataclasses import dataclass

# A larger call is worth it if this many of them cost less extra than one more change would.
_HORIZON_CALLS = 16


@dataclass(frozen=True)
class DeviceCosts:
    by_size: dict[int, float]  # Seconds for a call that has the size of those before it.
    change: float  # What a change of size adds, over the calls that it slows.


class SteadySize:
    """Grows when it must, and shrinks once the padding has cost as much as going there and back.

    So a run that guesses settles on one large size, and plain decoding on the smallest.
    """

    def __init__(self, costs: DeviceCosts) -> None:
        self._seconds, self._change = costs.by_size, costs.change
        self.restart()

    def restart(self) -> None:
        self._size = 0
        self._wasted: dict[int, float] = {}  # By each smaller size that would have done, since.

    def pick(self, sizes: Sequence[int], tokens: int) -> int:
        """One of `sizes` for a call of so many tokens."""
        seconds, enough = self._seconds, [size for size in sizes if size >= tokens]
        if self._size not in enough:
            slack = self._change / _HORIZON_CALLS
            roomy = max(size for size in enough if seconds[size] <= seconds[enough[0]] + slack)
            self._size, self._wasted = roomy if self._size else enough[0], {}
            return self._size
        self._wasted = {
            size: self._wasted.get(size, 0.0) + seconds[self._size] - seconds[size]
            for size in enough
            if size < self._size
        }
        cheapest = max(self._wasted, key=self._wasted.__getitem__, default=0)
        if cheapest and self._wasted[cheapest] > 2 * self._change:
            self._size, self._wasted = cheapest, {}
        return self._size
