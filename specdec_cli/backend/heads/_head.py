"""What all heads share: they follow the target's reading, and work on it only when asked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from specdec_cli.backend._context import CHUNK
from specdec_cli.backend._hidden_states import HiddenOutput, States
from specdec_cli.backend.heads._context import LARGEST_HEAD_BATCH, HeadContext
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.decoding._sampling import Logits

_PIECE = LARGEST_HEAD_BATCH - 1  # MTP adds a row at the start of a text.


class Head(ABC):
    """The target's states wait here, so a head that the policy rests costs next to nothing.

    Those of rejected guesses are replaced before the head has spent anything on them.
    """

    guesses_per_call = 1

    def __init__(self, context: HeadContext, wants: HiddenOutput) -> None:
        self.wants = wants
        self.close = context.close
        self._context = context
        self._text: list[int] = []  # What the target has read.
        self._waiting: list[States] = []  # The states of its last tokens.
        self._tokens: Sequence[int] = ()  # The text that this round continues.
        self._ready = False

    def consume(self, text: list[int], states: States) -> None:
        position = len(text) - len(states)
        if shared_length(self._text, text) < position:
            self.reset()  # It read some without this head, whose cache can have no gap.
        del self._waiting[max(position - self._absorbed, 0) :]
        self._text = text[:position]
        if len(self._waiting) >= CHUNK:
            self._catch_up(text, position)
        self._text += text[position:]
        self._waiting += list(states)

    def reset(self) -> None:
        self._text, self._waiting, self._ready = [], [], False
        self._context.trim(0)

    def begin(self, tokens: Sequence[int]) -> None:
        """Start a round. The target has read all of `tokens` but the last."""
        read = len(tokens) - 1
        self._tokens = list(tokens)
        self._ready = self._absorbed < read <= shared_length(self._text, tokens)

    def behind(self, length: int) -> int:
        """How many states it must take in before it can continue a text this long."""
        return max(length - 1 - self._absorbed, 0) if self._waiting else 0

    @abstractmethod
    def calls_for(self, ahead: int) -> int | None:
        """The calls that `logits` needs after so many guesses. None if it cannot answer."""

    @abstractmethod
    def logits(self, made: Sequence[int]) -> Logits:
        """For the token that follows this round's text and the guesses `made`."""

    @abstractmethod
    def _absorb(self, position: int, states: States, following: Sequence[int]) -> None:
        """Take in the states from `position` on, each with the token that followed it."""

    @property
    def _absorbed(self) -> int:
        return len(self._text) - len(self._waiting)

    def _catch_up(self, text: Sequence[int], end: int) -> None:
        while self._absorbed < end:
            position, states = self._take(min(self._absorbed + _PIECE, end))
            self._absorb(position, states, text[position + 1 :][: len(states)])

    def _take(self, end: int) -> tuple[int, States]:
        position = self._absorbed
        states = np.stack(self._waiting[: end - position])
        del self._waiting[: end - position]
        return position, states
