"""Gemma 4's assistant: an MTP head with no cache of its own, which reads the target's."""

from collections.abc import Sequence

from specdec_cli.backend._hidden_states import FINAL, HiddenOutput, States
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.heads._chain import ChainHead
from specdec_cli.backend.heads._context import HeadContext


class Assistant(ChainHead):
    def __init__(self, weights: Weights, target: LlamaModel) -> None:
        context = HeadContext(weights, target.context, mtp=True)
        super().__init__(context, HiddenOutput((FINAL,), rows="outputs"))
        self._target = target

    def behind(self, length: int) -> int:
        return min(super().behind(length), 1)

    def _absorb(self, position: int, states: States, following: Sequence[int]) -> None:
        """Earlier tokens reach it through the target's cache."""

    def _pair(
        self, position: int, states: States, following: Sequence[int], *, wanted: bool
    ) -> int:
        read = len(self._tokens) - 1
        self._target.cache.drop_guesses(self._tokens[:read])
        # It was trained to make every step from the same position.
        self._context.decode(read, following[-1:], states[-1:], wanted=wanted)
        return 1
