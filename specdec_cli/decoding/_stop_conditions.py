"""Turns tokens into text that is safe to show, and knows when the generation is over."""

import codecs
from collections.abc import Callable, Collection, Sequence

from specdec_cli.decoding._records import FinishReason


class StopConditions:
    """Holds back half a character, and anything that may turn out to begin a stop text.

    `is_stopped` gets the text piece by piece, for stop texts that apply to only a part of it.
    """

    def __init__(
        self,
        piece: Callable[[int], bytes],
        ends: Collection[int],
        stops: Sequence[str],
        max_tokens: int,
        context_room: int,
        is_stopped: Callable[[str], bool] = lambda text: False,
    ) -> None:
        self._piece = piece
        self._ends = ends
        self._stops, self._is_stopped = stops, is_stopped
        self._limit: FinishReason = "length" if max_tokens <= context_room else "context"
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""
        self.remaining = min(max_tokens, context_room)
        self.reason: FinishReason | None = None

    def push(self, token: int) -> str:
        """Take the next token, and return the text that it releases."""
        self.remaining -= 1
        if token in self._ends:
            self.reason = "eos"
        else:
            # Half a character at the very end is dropped, not shown as a replacement mark.
            text = self._decoder.decode(self._piece(token))
            self._held += text
            found = [at for stop in self._stops if (at := self._held.find(stop)) >= 0]
            if found:
                self.reason = "stop"
                return self._held[: min(found)]
            if self._is_stopped(text):
                self.reason = "stop"
            elif self.remaining == 0:
                self.reason = self._limit
        safe = len(self._held) if self.reason else self._start_of_possible_stop()
        released, self._held = self._held[:safe], self._held[safe:]
        return released

    def _start_of_possible_stop(self) -> int:
        for start in range(len(self._held)):
            if any(stop.startswith(self._held[start:]) for stop in self._stops):
                return start
        return len(self._held)
