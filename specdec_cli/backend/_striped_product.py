"""A Q8_0 matrix product that reads the weights as a few long stripes.

llama.cpp's kernel for a batch reads four neighbouring rows at once, and then the next four.
Some processors prefetch such short runs badly, and get under half of their memory's speed. Here
each step gives the same kernel one row from every stripe, so each read carries on where one has
just ended. No row's arithmetic changes.
"""

import numpy as np

from specdec_cli.backend import _ggml
from specdec_cli.backend._ggml import F32, Q8_0, Tensor

STRIPES_PER_THREAD = 8  # Two tiles of the kernel.
_COPIES_BYTES = 80_000  # More copies of the inputs save barriers, but must travel between cores.
_FLOAT_BYTES = 4
_WEIGHTS, _INPUTS, _OUTPUTS = range(3)


class StripedProduct:
    """Weights of `rows` by `columns` times `width` tokens. There must be a row for each stripe."""

    def __init__(self, rows: int, columns: int, width: int, threads: int) -> None:
        self._rows, self._columns, self._width = rows, columns, width
        self._row_bytes: int = _ggml.function("row_size")(Q8_0, columns)
        self._stripes = STRIPES_PER_THREAD * threads
        self._steps = rows // self._stripes
        copies = min(max(_COPIES_BYTES // (self._row_bytes * width), 1), self._steps)
        self._quantized = np.zeros(width * self._row_bytes, np.uint8)
        self._copies = np.zeros((copies, self._quantized.size), np.uint8)
        self._by_step = np.zeros((self._steps, width, self._stripes), np.float32)

        starts = range(0, self._steps, copies)
        self._graph = _ggml.Graph(tensors=16 + 3 * len(starts))
        self._copy_inputs(copies)
        for start in starts:
            self._multiply_steps(start, min(copies, self._steps - start))
        self._put_rows_in_order()
        if rows % self._stripes:
            self._multiply_leftover_rows()
        self._graph.finish(threads)

    def compute(self, weights: int, inputs: int, outputs: int) -> None:
        """These are addresses, of contiguous data."""
        self._graph.compute(weights, inputs, outputs)

    def _copy_inputs(self, copies: int) -> None:
        """ggml advances through the inputs with each step, so each step needs a copy."""
        graph, shape = self._graph, (self._columns, self._width)
        inputs = graph.bind(graph.tensor(F32, (*shape, 1)), _INPUTS)
        graph.add("cpy", inputs, graph.tensor(Q8_0, (*shape, 1), self._quantized.ctypes.data))
        repeated = graph.tensor(Q8_0, (*shape, copies), self._quantized.ctypes.data)
        repeated.nb[2] = 0
        graph.add("cpy", repeated, self._copied_inputs(copies))

    def _multiply_steps(self, start: int, steps: int) -> None:
        weights = self._graph.tensor(Q8_0, (self._columns, self._stripes, steps))
        weights.nb[1:3] = (self._steps * self._row_bytes, self._row_bytes)
        self._graph.bind(weights, _WEIGHTS, start * self._row_bytes)
        product = self._graph.add("mul_mat", weights, self._copied_inputs(steps))
        product.data = self._by_step[start].ctypes.data

    def _put_rows_in_order(self) -> None:
        graph, shape = self._graph, (self._steps, self._stripes, self._width)
        by_step = graph.tensor(F32, shape, self._by_step.ctypes.data)
        by_step.nb[:3] = self._by_step.transpose(0, 2, 1).strides
        outputs = graph.tensor(F32, shape)
        outputs.nb[2] = self._rows * _FLOAT_BYTES
        graph.bind(graph.add("cpy", by_step, outputs), _OUTPUTS)

    def _multiply_leftover_rows(self) -> None:
        graph, done = self._graph, self._steps * self._stripes
        weights = graph.tensor(Q8_0, (self._columns, self._rows - done, 1))
        graph.bind(weights, _WEIGHTS, done * self._row_bytes)
        product = graph.add("mul_mat", weights, self._copied_inputs(1))
        product.nb[1:] = [self._rows * _FLOAT_BYTES] * 3
        graph.bind(product, _OUTPUTS, done * _FLOAT_BYTES)

    def _copied_inputs(self, copies: int) -> Tensor:
        shape = (self._columns, self._width, copies)
        return self._graph.tensor(Q8_0, shape, self._copies.ctypes.data)
