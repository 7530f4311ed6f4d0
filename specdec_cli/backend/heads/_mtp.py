"""Multi-token prediction: one more block of the target's own kind, in its file or beside it."""

from collections.abc import Sequence

import numpy as np

from specdec_cli.backend._hidden_states import FINAL, HiddenOutput, States
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.heads._chain import ChainHead
from specdec_cli.backend.heads._context import HeadContext


class Mtp(ChainHead):
    """Where a model has several such blocks, the first makes every step."""

    def __init__(self, weights: Weights, target: LlamaModel) -> None:
        super().__init__(
            HeadContext(weights, target.context, mtp=True), HiddenOutput((FINAL,), widens=True)
        )

    def _pair(
        self, position: int, states: States, following: Sequence[int], *, wanted: bool
    ) -> int:
        # A pair stands at its token's position. The very first token has zeros before it.
        if position == 0:
            position, following = -1, [self._text[0], *following]
            states = np.pad(states, ((1, 0), (0, 0)))
        self._context.decode(position + 1, following, states, wanted=wanted)
        return len(states)
