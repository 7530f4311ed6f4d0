"""Ways back for a recurrent state: llama.cpp's own within the last call, or else a copy."""

from specdec_cli.backend._context import Context
from specdec_cli.backend._saved import State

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
            self._states = {at: self._states[at] for at in self._states if at in self._lasting}
            self._states[length] = self._context.save()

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
