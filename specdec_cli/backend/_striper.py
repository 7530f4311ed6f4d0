"""Takes the Q8_0 matrix products of a batch from llama.cpp's graph, and computes them striped."""

import functools
from collections.abc import Collection

from specdec_cli.backend import _ggml
from specdec_cli.backend._ggml import F32, Q8_0, Tensor
from specdec_cli.backend._striped_product import STRIPES_PER_THREAD, StripedProduct

_NO_PARAMS = bytes(Tensor.op_params.size)


class Striper:
    def __init__(self, widths: Collection[int]) -> None:
        self.widths = widths  # Of the calls to stripe.
        self._mul_mat, self._nothing = map(_ggml.operation, (b"MUL_MAT", b"NONE"))
        self._product = functools.cache(StripedProduct)
        self._taken: dict[int, Tensor] = {}

    def take(self, address: int, threads: int) -> bool:
        """Make llama.cpp skip this node, if `compute` can fill it in."""
        node = Tensor.from_address(address)
        if node.op != self._mul_mat or bytes(node.op_params) != _NO_PARAMS:
            return False
        weights, inputs = map(Tensor.from_address, node.src[:2])
        suitable = bool(
            (weights.type, inputs.type) == (Q8_0, F32)
            and not weights.extra  # Repacked weights have a layout and kernels of their own.
            and not weights.view_src
            and weights.ne[1] >= STRIPES_PER_THREAD * threads
            and weights.ne[2:] == inputs.ne[2:] == [1, 1]
            and inputs.ne[1] > 1
            and inputs.nb[:2] == [4, 4 * inputs.ne[0]]
        )
        if suitable:
            self._taken[address] = node
            node.op = self._nothing
        return suitable

    def compute(self, address: int, threads: int) -> None:
        node = self._taken[address]
        weights, inputs = map(Tensor.from_address, node.src[:2])
        product = self._product(weights.ne[1], weights.ne[0], inputs.ne[1], threads)
        product.compute(weights.data, inputs.data, node.data)

    def give_back(self) -> None:
        """llama.cpp may use the graph again."""
        while self._taken:
            self._taken.popitem()[1].op = self._mul_mat
