"""The batch sizes that a model's calls may have once its prompt is prefilled."""

from collections.abc import Sequence

from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._kv_blocks import sizes_within_block
from specdec_cli.backend._steady import DeviceCosts, SteadySize


class BatchSizes:
    """With `exact` sizes, each call is split and padded to those.

    With a `device`'s costs, calls are padded further, so that their size seldom changes.
    """

    def __init__(
        self, context: Context, exact: Sequence[int] | None, device: DeviceCosts | None
    ) -> None:
        self.exact = exact
        self.all = exact or range(1, context.largest_batch + 1)
        # The calls whose guesses a recurrent model takes back with no copy and no replay.
        self.undoable = [size for size in self.all if size <= context.largest_undoable]
        # Padding that only a copy and a replay can take back would cost more than it saves.
        replays = context.recurrent and not self.undoable
        self._steady = SteadySize(device) if device and not replays else None
        # Where even a plain step replays its padding, no call can stop at a block's edge.
        self._within_blocks = bool(device and exact and not (replays and exact[0] > 1))
        # The output head picks its kernel by the rows asked for, and they shape the graph.
        self.asks_for_all_rows = bool(exact or self._steady)

    def for_scoring(self, position: int, tokens: int) -> tuple[int, int]:
        """How many of `tokens` the call at `position` takes, and its size with padding."""
        most, sizes = self._allowed(position, self.undoable or self.all)
        tokens = min(tokens, most)
        if self._steady:
            return tokens, self._steady.pick(sizes, tokens)
        return tokens, next(size for size in sizes if size >= tokens)

    def for_catching_up(self, position: int, tokens: int, *, any_size: bool) -> int:
        """The largest size that `tokens` fill with no padding, or 0."""
        if any_size:
            return min(tokens, CHUNK)
        most, sizes = self._allowed(position, self.all)
        return max((size for size in sizes if size <= min(tokens, most)), default=0)

    def restart(self) -> None:
        if self._steady:
            self._steady.restart()

    def _allowed(self, position: int, sizes: Sequence[int]) -> tuple[int, Sequence[int]]:
        return sizes_within_block(position, sizes) if self._within_blocks else (sizes[-1], sizes)
