"""EAGLE-3: one layer, fed with a blend of three of the target's."""

from collections.abc import Sequence

from specdec_cli.backend._hidden_states import FINAL, HiddenOutput, States
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.heads._chain import ChainHead
from specdec_cli.backend.heads._context import HeadContext


class Eagle3(ChainHead):
    def __init__(self, weights: Weights, target: LlamaModel) -> None:
        layers = weights.file.metadata["eagle3.target_layers"]
        wants = HiddenOutput.of_layers(target.context.file, layers, output=FINAL)
        super().__init__(HeadContext(weights, target.context), wants)

    def _inputs(self, position: int, states: States) -> States:
        return self._context.encode(position, states)

    def _pair(
        self, position: int, states: States, following: Sequence[int], *, wanted: bool
    ) -> int:
        # A pair stands at its state's position.
        self._context.decode(position, following, states, wanted=wanted)
        return len(states)
