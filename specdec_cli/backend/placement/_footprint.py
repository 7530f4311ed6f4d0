"""What a model would take of a device's memory, layer by layer, from its header alone."""

import re
from dataclasses import dataclass

from specdec_cli.backend._context import CHUNK
from specdec_cli.backend._kernels import LARGEST_BATCH
from specdec_cli.backend._kv_blocks import BLOCK
from specdec_cli.backend._recurrent import rollback_states, state_bytes
from specdec_cli.backend._weights import EXPERT_TENSORS, ModelFile

_LAYER = re.compile(r"blk\.(\d+)\.")
_INPUTS = ("token_embd.", "per_layer_token_embd.", "position_embd.")  # Always on the CPU.


@dataclass(frozen=True)
class Footprint:
    """A model's sizes in bytes. The last layer is the output, as llama.cpp counts them."""

    layers: tuple[int, ...]  # Weights and KV cache, without the experts.
    experts: tuple[int, ...]
    working: int  # Each device's room for the values of one chunk of a prompt.
    staging: int  # For prefill, a GPU copies in the weights that stay on the CPU, a few at a time.

    def offloaded(self, layers: int, cpu_experts: int) -> list[int]:
        """Returns the size of each layer that a placement takes off the CPU."""
        sizes = [
            size + (experts if index >= cpu_experts else 0)
            for index, (size, experts) in enumerate(zip(self.layers, self.experts, strict=True))
        ]
        return sizes if layers < 0 else sizes[max(len(sizes) - layers, 0) :]

    def beside_layers(self, layers: int, cpu_experts: int) -> int:
        """Returns what each device needs in addition to its layers."""
        whole = not (cpu_experts or 0 <= layers < len(self.layers))
        return self.working + (0 if whole else self.staging)

    def total(self, layers: int = -1, cpu_experts: int = 0) -> int:
        """Returns what a single device would need."""
        sizes = self.offloaded(layers, cpu_experts)
        return sum(sizes) + self.beside_layers(layers, cpu_experts) if sizes else 0

    @property
    def expert_layers(self) -> int:
        """The number of layers up to the last that has experts, which is 0 for a dense model."""
        return max((index + 1 for index, size in enumerate(self.experts) if size), default=0)


def footprint(file: ModelFile, context: int, *, flash_attention: bool = True) -> Footprint:
    cells = min(context, file.trained_context) + BLOCK
    states = state_bytes(file) * (1 + rollback_states(file, LARGEST_BATCH))
    cache = (cells * file.kv_bytes_per_token + states) // max(file.layers, 1)
    layers, experts, largest = [cache] * file.layers + [0], [0] * (file.layers + 1), 0
    for name, size in file.tensor_bytes.items():
        if layer := _LAYER.match(name):
            index = min(int(layer[1]), file.layers)
            (experts if re.search(EXPERT_TENSORS, name) else layers)[index] += size
            largest = max(largest, size)
        elif not name.startswith(_INPUTS):
            layers[-1] += size
    if "output.weight" not in file.tensor_bytes:  # Tied: the device gets a copy of the embedding.
        layers[-1] += file.tensor_bytes.get("token_embd.weight", 0)
    working = _working_bytes(file, cells, flash_attention)
    return Footprint(tuple(layers), tuple(experts), working, 2 * largest)


def _working_bytes(file: ModelFile, cells: int, flash_attention: bool) -> int:
    def count(key: str) -> int:
        value = file.metadata.get(f"{file.architecture}.{key}", 0)
        return int(max(value, default=0) if isinstance(value, tuple) else value)

    width, used = count("embedding_length"), count("expert_used_count")
    inner = count("feed_forward_length")
    if used:
        inner = max(inner, used * ((count("expert_feed_forward_length") or inner) + width))
    # The mask, and without flash attention each head's scores, have a value for every cell.
    scores = 1 if flash_attention else 1 + count("attention.head_count")
    return 4 * CHUNK * (3 * inner + 4 * width + scores * cells)
