"""Ways back for a recurrent state: llama.cpp's own within the last call, or else a copy."""

import time
from collections.abc import Sequence
from dataclasses import replace

from specdec_cli.backend._context import Context
from specdec_cli.backend._saved import State
from specdec_cli.decoding._costs import Costs

_MOST_LASTING = 5  # One can take 150 MB.


class Snapshots:
    """Those taken in prompts last; of those taken before guesses, only the latest does."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._states: dict[int, State] = {}  # By the number of tokens read.
        self._lasting: list[int] = []

    def take(self, length: int, *, lasting: bool = False) -> None:
        if not self._context.recurrent:
            return
        if lasting and length not in self._lasting:
            self._lasting.append(length)
            if len(self._lasting) > _MOST_LASTING:
                del self._lasting[1]  # The first is the likeliest to be shared: a system text.
        if length not in self._states:
            passing = [self._states.pop(at) for at in self._states.keys() - self._lasting]
            self._states[length] = self._context.save(spare=passing[0] if passing else None)

    def latest(self, length: int, step: int = 1) -> int:
        """The last multiple of `step`, up to `length`, that there is a way back to."""
        if length % step == 0 and self._context.can_undo_to(length):
            return length
        return max((at for at in self._states if at <= length and at % step == 0), default=0)

    def go_back(self, length: int) -> bool:
        self._states = {at: state for at, state in self._states.items() if at <= length}
        self._lasting = [at for at in self._lasting if at <= length]
        if self._context.can_undo_to(length):
            return self._context.trim(length)
        return self._context.restore(self._states[length], length)


def with_rollback(costs: Costs, context: Context, sizes: Sequence[int]) -> Costs:
    """A round's costs, from those of the bare calls of these `sizes`. The context is emptied."""
    if not context.recurrent:
        return costs
    if undoable := [size for size in sizes if size <= context.largest_undoable]:
        # Its calls were timed with their states. A round is one of them, and replays nothing.
        by_size = {size: each for size, each in costs.by_size.items() if size <= undoable[-1]}
        return replace(costs, by_size=by_size, replays=False)
    saving, restoring = _copy_seconds(context)
    # Any call with a guess or with padding begins with a copy.
    by_size = {
        size: each + saving * (max(size, sizes[0]) > 1) for size, each in costs.by_size.items()
    }
    return replace(costs, by_size=by_size, replays=True, restore_seconds=restoring)


def _copy_seconds(context: Context) -> tuple[float, float]:
    context.decode([0], 0, rows=1)
    spare = context.save()
    began = time.perf_counter()
    state = context.save(spare=spare)
    saved = time.perf_counter()
    context.restore(state, 1)
    restored = time.perf_counter()
    context.clear()
    return saved - began, restored - saved
