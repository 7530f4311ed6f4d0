"""DFlash: fills in a block of masks in one call, attending to the target's states."""

from collections.abc import Sequence

from specdec_cli.backend._hidden_states import HiddenOutput, States
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.heads._context import HeadContext
from specdec_cli.backend.heads._head import Head
from specdec_cli.decoding._sampling import Logits

_USUAL_BLOCK = 16


class DFlash(Head):
    def __init__(self, weights: Weights, target: LlamaModel) -> None:
        metadata = weights.file.metadata
        causal = bool(metadata.get("dflash.attention.causal"))
        wants = HiddenOutput.of_layers(target.context.file, metadata["dflash.target_layers"])
        super().__init__(HeadContext(weights, target.context, causal=causal), wants)
        block = min(metadata.get("dflash.block_size", _USUAL_BLOCK), target.context.largest_batch)
        self.guesses_per_call = block - 1
        self._mask = metadata["tokenizer.ggml.mask_token_id"]
        self._block: Logits | None = None

    def begin(self, tokens: Sequence[int]) -> None:
        super().begin(tokens)
        self._block = None

    def calls_for(self, ahead: int) -> int | None:
        if not self._ready or ahead >= self.guesses_per_call:
            return None
        return int(self._block is None)

    def logits(self, made: Sequence[int]) -> Logits:
        if self._block is None:
            read = len(self._tokens) - 1
            self._catch_up(self._tokens, read)
            block = [self._tokens[-1], *[self._mask] * self.guesses_per_call]
            self._context.decode(read, block, None, wanted=True)
            self._block = self._context.logits(len(block))
        row: Logits = self._block[1 + len(made)]  # A mask's row names the token in its own place.
        return row

    def _absorb(self, position: int, states: States, following: Sequence[int]) -> None:
        self._context.decode(position, None, states, wanted=False)
