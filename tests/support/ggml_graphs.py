"""Runs single nodes through ggml's CPU backend, on numpy's memory."""

import ctypes
import tempfile
from contextlib import ExitStack
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np
from gguf import GGMLQuantizationType as Type

from specdec_cli.backend import _library
from specdec_cli.backend._library import ggml
from specdec_cli.backend.native._library import computed_by

_PLAIN_TYPES = {"float32": Type.F32, "float16": Type.F16, "int32": Type.I32}


class _Arena(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("without_data", c_bool))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),
        ("nb", c_size_t * 4),
        ("operation", c_int * 18),
        ("sources_and_view", c_void_p * 12),
        ("data", c_void_p),
    )


def quantized(values, kind):
    """As llama.cpp stores them: the last axis becomes a row's bytes."""
    _library.load()
    values, columns = np.ascontiguousarray(values, np.float32), values.shape[-1]
    row_bytes = ggml("ggml_row_size", c_size_t, c_int, c_int64)(kind, columns)
    stored = np.empty((*values.shape[:-1], row_bytes), np.uint8)
    signature = (c_int, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p)
    ggml("ggml_quantize_chunk", c_size_t, *signature)(
        kind, values.ctypes.data, stored.ctypes.data, 0, values.size // columns, columns, None
    )
    return stored


def dequantized(stored, kind, columns):
    """By llama.cpp's own function for the format."""
    if kind == Type.F32:
        return stored.view(np.float32).astype(np.float64)
    name = {Type.F16: "ggml_fp16_to_fp32_row", Type.BF16: "ggml_bf16_to_fp32_row"}.get(
        kind, "dequantize_row_" + kind.name.lower().replace("_k", "_K")
    )
    values = np.empty((*stored.shape[:-1], columns), np.float32)
    convert = ggml(name, None, c_void_p, c_void_p, c_int64)
    convert(stored.ctypes.data, values.ctypes.data, values.size)
    return values.astype(np.float64)


class Graph(ExitStack):
    def __init__(self):
        super().__init__()
        _library.load()
        self._context = ggml("ggml_init", c_void_p, _Arena)(_Arena(1 << 22, None, True))
        self.callback(ggml("ggml_free", None, c_void_p), self._context)
        self._arrays = []

    def tensor(self, array, kind=None, columns=None, mapped=False):
        """The array's strides are kept. Only `mapped` weights, which lie in a file, get packed."""
        buffer = None
        if mapped:
            with tempfile.TemporaryFile() as file:
                file.write(array.tobytes())
                array = np.memmap(file, array.dtype, "r", shape=array.shape)
            wrap = ggml("ggml_backend_cpu_buffer_from_ptr", c_void_p, c_void_p, c_size_t)
            buffer = wrap(array.ctypes.data, array.nbytes)
            self.callback(ggml("ggml_backend_buffer_free", None, c_void_p), buffer)
        self._arrays.append(array)
        shape = [columns or array.shape[-1], *array.shape[-2::-1], 1, 1, 1][:4]
        kind = _PLAIN_TYPES[array.dtype.name] if kind is None else kind
        new = ggml("ggml_new_tensor_4d", c_void_p, c_void_p, c_int, *[c_int64] * 4)
        address = new(self._context, kind, *shape)
        tensor = _Tensor.from_address(address)
        tensor.data, tensor.buffer = array.ctypes.data, buffer
        tensor.nb[1 : array.ndim] = array.strides[-2::-1]
        return address

    def node(self, name, *arguments):
        types = [c_float if isinstance(each, float) else c_void_p for each in arguments]
        return ggml(f"ggml_{name}", c_void_p, c_void_p, *types)(self._context, *arguments)

    def compute(self, node, native, threads=1):
        tensor = _Tensor.from_address(node)
        result = np.full(tensor.ne[:][::-1], np.nan, np.float32)
        tensor.data = result.ctypes.data
        graph = ggml("ggml_new_graph", c_void_p, c_void_p)(self._context)
        ggml("ggml_build_forward_expand", None, c_void_p, c_void_p)(graph, node)
        backend = ggml("ggml_backend_cpu_init", c_void_p)()
        self.callback(ggml("ggml_backend_free", None, c_void_p), backend)
        ggml("ggml_backend_cpu_set_n_threads", None, c_void_p, c_int)(backend, threads)
        with computed_by(native):
            assert not ggml("ggml_backend_graph_compute", c_int, c_void_p, c_void_p)(backend, graph)
        return result
