"""The hidden states that a head asks of its target."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from specdec_cli.backend._library import llama
from specdec_cli.backend._weights import ModelFile

States = NDArray[np.float32]  # (tokens, width)
FINAL = -1  # In place of a layer: the state that the logits are made from.


@dataclass(frozen=True)
class HiddenOutput:
    """A token's state is the inputs of these `layers`, side by side."""

    layers: tuple[int, ...]
    rows: Literal["all", "outputs"] = "all"
    # llama.cpp skips its last steps for rows whose logits are not wanted. If the head needs those
    # rows, the steps run as a wider batch, and so perhaps on other kernels.
    widens: bool = False

    @classmethod
    def of_layers(cls, target: ModelFile, layers: Sequence[int], output: int | None = None) -> Self:
        """The layer after the target's last stands for its output, or for the layer `output`."""

        def count(key: str) -> int:
            return int(target.metadata.get(f"{target.architecture}.{key}", 0))

        depth = target.layers - count("nextn_predict_layers")
        named = tuple(output if output and layer == depth else layer for layer in layers)
        # Layers that share a cache write none, so unwanted rows are dropped before them.
        return cls(named, widens=depth in layers or count("attention.shared_kv_layers") > 0)

    def switch(self, context: int, *, on: bool) -> None:
        for layer in self.layers:
            if layer == FINAL:
                llama.llama_set_embeddings_nextn(context, on, on and self.rows == "outputs")
            else:
                llama.llama_set_embeddings_layer_inp(context, layer, on)

    def read(self, context: int, tokens: int, outputs: int) -> States:
        """A copy of the states that the last call gave: those of its last rows."""
        model = llama.llama_get_model(context)
        count = tokens if self.rows == "all" else outputs
        return np.hstack(
            [
                final_states(context, count)
                if layer == FINAL
                else floats_at(
                    llama.llama_get_embeddings_layer_inp(context, layer),
                    count,
                    llama.llama_model_n_embd(model),
                )
                for layer in self.layers
            ]
        )


class HiddenStateConsumer(Protocol):
    @property
    def wants(self) -> HiddenOutput: ...

    def consume(self, text: list[int], states: States) -> None:
        """The model has just read the end of `text`, which gave `states`."""


def final_states(context: int, rows: int) -> States:
    width = llama.llama_model_n_embd_out(llama.llama_get_model(context))
    return floats_at(llama.llama_get_embeddings_nextn(context), rows, width)


def floats_at(pointer: Any, rows: int, width: int) -> States:
    """llama.cpp's own memory, which its next call overwrites."""
    floats = (ctypes.c_float * (rows * width)).from_address(ctypes.addressof(pointer.contents))
    return np.frombuffer(memoryview(floats), np.float32).reshape(rows, width)
