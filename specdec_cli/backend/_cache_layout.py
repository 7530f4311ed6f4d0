"""Lays the attention cache out by head, where llama.cpp lays it out by position.

Flash attention goes through one head at a time. By position, that is a short piece from each of
many long rows, which a CPU cannot prefetch. The memory and the arithmetic stay the same.
"""

from specdec_cli.backend import _ggml
from specdec_cli.backend._ggml import Tensor
from specdec_cli.backend._kernels import Kernels
from specdec_cli.backend._weights import ModelFile

_LEAST_BYTES_PER_TOKEN = 100_000  # A smaller cache does not repay the time to visit the graph.


def suits(file: ModelFile, kernels: Kernels) -> bool:
    # Every use of the cache must be known, and in this graph there are just the two below.
    known = file.architecture == "llama" and kernels.flash_attention is True
    return known and file.kv_bytes_per_token >= _LEAST_BYTES_PER_TOKEN


class ByHead:
    def __init__(self) -> None:
        self._write, self._attend = map(_ggml.operation, (b"SET_ROWS", b"FLASH_ATTN_EXT"))

    def apply(self, node: Tensor) -> None:
        """A graph that is used again brings its nodes back as they were left."""
        op = node.op
        if op == self._write and node.ne[2] == 1 and _cache_of(node).name.startswith(b"cache_"):
            rows = Tensor.from_address(node.src[0])
            size, heads = Tensor.from_address(rows.src[0]).ne[:2]
            for tensor in (rows, node):
                tensor.ne[0], tensor.ne[2] = size, heads
            rows.nb[2] = size * rows.nb[0]
            _stride_by_head(node)
        elif op == self._attend:
            for keys_or_values in node.src[1:3]:
                _stride_by_head(Tensor.from_address(keys_or_values))


def _cache_of(view: Tensor) -> Tensor:
    return Tensor.from_address(view.view_src)


def _stride_by_head(view: Tensor) -> None:
    """Its axes are a head's values, the positions and the heads."""
    position_bytes = view.ne[0] * view.nb[0]
    view.nb[1:3] = (position_bytes, position_bytes * _cache_of(view).ne[1])
