"""Heads that guess one token a call, each from the last guess and the state before it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from specdec_cli.backend._hidden_states import HiddenOutput, States
from specdec_cli.backend.heads._context import HeadContext
from specdec_cli.backend.heads._head import Head
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.decoding._sampling import Logits

_SHARING_A_CALL = 8  # So many of the target's states may join the round's first step.


class _Step(NamedTuple):
    token: int
    logits: Logits
    state: States  # The head's own estimate of the token's state.


class ChainHead(Head):
    def __init__(self, context: HeadContext, wants: HiddenOutput) -> None:
        super().__init__(context, wants)
        self._steps: list[_Step] = []

    def begin(self, tokens: Sequence[int]) -> None:
        super().begin(tokens)
        self._steps = []

    def calls_for(self, ahead: int) -> int | None:
        return max(ahead + 1 - len(self._steps), 0) if self._ready else None

    def logits(self, made: Sequence[int]) -> Logits:
        read, path = len(self._tokens) - 1, [self._tokens[-1], *made]
        del self._steps[shared_length([step.token for step in self._steps], path) :]
        for token in path[len(self._steps) :]:
            if self._steps:
                position, states = read - 1 + len(self._steps), self._steps[-1].state
                following: Sequence[int] = [token]
            else:
                position, states = self._first_inputs(read)
                following = self._tokens[position + 1 :]
            # Asked for its last row alone, llama.cpp would give the first row's state.
            rows = self._pair(position, states, following, wanted=True)
            logits, state = self._context.logits(rows)[-1], self._context.states(rows)[-1:]
            self._steps.append(_Step(token, logits.copy(), state))
        return self._steps[-1].logits

    def _first_inputs(self, read: int) -> tuple[int, States]:
        if self.behind(read + 1) > _SHARING_A_CALL:
            self._catch_up(self._tokens, read - 1)
        position, states = self._take(read)
        return position, self._inputs(position, states)

    def _absorb(self, position: int, states: States, following: Sequence[int]) -> None:
        self._pair(position, self._inputs(position, states), following, wanted=False)

    def _inputs(self, position: int, states: States) -> States:
        """The target's states in the form of the head's own."""
        return states

    @abstractmethod
    def _pair(
        self, position: int, states: States, following: Sequence[int], *, wanted: bool
    ) -> int:
        """Decode the states from `position` on. Returns the rows, all outputs if `wanted`."""
