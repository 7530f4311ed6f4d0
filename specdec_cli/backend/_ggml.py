"""Small ggml graphs of our own, with structures laid out as in the pinned llama-cpp-python."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from itertools import count
from typing import Any

import numpy as np

from specdec_cli.backend import _library

F32, Q8_0 = 0, 8
_OBJECT_BYTES = 32  # What ggml stores in front of each tensor.


class Tensor(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),  # Elements along each axis.
        ("nb", c_size_t * 4),  # Bytes between them.
        ("op", c_int),
        ("op_params", c_int32 * 16),
        ("flags", c_int32),
        ("src", c_void_p * 10),
        ("view_src", c_void_p),
        ("view_offs", c_size_t),
        ("data", c_void_p),
        ("name", ctypes.c_char * 64),
        ("extra", c_void_p),
        ("padding", ctypes.c_char * 8),
    )


class _Arena(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("without_data", c_bool))


class _Plan(ctypes.Structure):
    _fields_ = (
        ("work_size", c_size_t),
        ("work_data", c_void_p),
        ("threads", c_int),
        ("thread_pool", c_void_p),
        ("abort_callback", c_void_p),
        ("abort_data", c_void_p),
        ("use_reference", c_bool),
    )


_SIGNATURES: dict[str, tuple[Any, ...]] = {  # The result, then the arguments.
    "init": (c_void_p, _Arena),
    "free": (None, c_void_p),
    "tensor_overhead": (c_size_t,),
    "row_size": (c_size_t, c_int, c_int64),
    "op_name": (c_char_p, c_int),
    "new_tensor_3d": (POINTER(Tensor), c_void_p, c_int, c_int64, c_int64, c_int64),
    "cpy": (POINTER(Tensor), c_void_p, POINTER(Tensor), POINTER(Tensor)),
    "mul_mat": (POINTER(Tensor), c_void_p, POINTER(Tensor), POINTER(Tensor)),
    "graph_overhead_custom": (c_size_t, c_size_t, c_bool),
    "new_graph_custom": (c_void_p, c_void_p, c_size_t, c_bool),
    "build_forward_expand": (None, c_void_p, POINTER(Tensor)),
    "graph_plan": (_Plan, c_void_p, c_int, c_void_p),
    "graph_compute": (c_int, c_void_p, POINTER(_Plan)),
}


@functools.cache
def function(name: str) -> Any:
    return _library.ggml(f"ggml_{name}", *_SIGNATURES[name])


def usable() -> bool:
    """Whether this build has these functions, and tensors of the size given above."""
    return all(_library.exports(f"ggml_{name}") for name in _SIGNATURES) and (
        function("tensor_overhead")() == _OBJECT_BYTES + ctypes.sizeof(Tensor)
    )


def operation(name: bytes) -> int:
    return next(op for op in count() if function("op_name")(op) == name)


class Graph:
    """Nodes run in the order of `add`. Their data lies outside, and may move between runs."""

    def __init__(self, tensors: int) -> None:
        size = function("graph_overhead_custom")(tensors, False)
        size += tensors * function("tensor_overhead")()
        self._arena = np.zeros(size // 8 + 1, np.int64)
        self._context = function("init")(_Arena(self._arena.nbytes, self._arena.ctypes.data, True))
        self._graph = function("new_graph_custom")(self._context, tensors, False)
        self._bindings: list[tuple[int, int, int]] = []

    def tensor(self, kind: int, shape: Sequence[int], data: int | None = None) -> Tensor:
        tensor: Tensor = function("new_tensor_3d")(self._context, kind, *shape).contents
        tensor.data = data
        return tensor

    def add(self, op: str, first: Tensor, second: Tensor) -> Tensor:
        node: Tensor = function(op)(self._context, first, second).contents
        function("build_forward_expand")(self._graph, node)
        return node

    def bind(self, tensor: Tensor, operand: int, offset: int = 0) -> Tensor:
        """Its data will lie `offset` bytes after that operand of `compute`."""
        field = ctypes.addressof(tensor) + Tensor.data.offset - self._arena.ctypes.data
        self._bindings.append((field // 8, operand, offset))
        return tensor

    def finish(self, threads: int) -> None:
        function("free")(self._context)  # The arena is ours, and outlives it.
        self._fields, self._operands, self._offsets = np.array(self._bindings, np.int64).T
        self._plan = function("graph_plan")(self._graph, threads, None)
        self._work = np.zeros(self._plan.work_size, np.uint8)
        self._plan.work_data = self._work.ctypes.data

    def compute(self, *operands: int) -> None:
        self._arena[self._fields] = np.array(operands, np.int64)[self._operands] + self._offsets
        function("graph_compute")(self._graph, self._plan)
