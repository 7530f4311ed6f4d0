"""Finds out, in a process of its own, whether llama.cpp's AMX kernels crash.

GCC 12 drops the stores that configure the tiles, and the first product of several
rows then ends the process with an illegal instruction. lean.cmake keeps those stores.
"""

import ctypes
import functools
import subprocess
import sys
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from itertools import count, takewhile

from gguf import GGMLQuantizationType

from specdec_cli.backend import _library
from specdec_cli.backend._install import install_command
from specdec_cli.backend._library import ggml

_BUFFER_TYPE = "AMX"
_COLUMNS, _WEIGHT_ROWS, _INPUT_ROWS = 256, 64, 32


class _InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


@functools.cache
def problem() -> str | None:
    """Returns the fault and its cure, if this build has AMX kernels and they do not run."""
    if _BUFFER_TYPE not in _extra_buffer_types():
        return None
    trial = [sys.executable, "-P", "-m", __name__, _BUFFER_TYPE]
    if subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0:
        return None
    return (
        "The AMX kernels of this build of llama.cpp crash, as they do when GCC 12 compiles them. "
        f"To build it so that they work: {install_command()}"
    )


def _extra_buffer_types() -> dict[str, int]:
    _library.load()
    registry = ggml("ggml_backend_reg_by_name", c_void_p, c_char_p)(b"CPU")
    find = ggml("ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)
    address = find(registry, b"ggml_backend_dev_get_extra_bufts")
    listed = ctypes.CFUNCTYPE(POINTER(c_void_p), c_void_p)(address)(None)
    name_of = ggml("ggml_backend_buft_name", c_char_p, c_void_p)
    return {name_of(each).decode(): each for each in takewhile(bool, (listed[i] for i in count()))}


def _multiply_in(buffer_type: int) -> int:
    """Multiplies several rows by weights that lie in such a buffer, and returns ggml's status."""
    init = ggml("ggml_init", c_void_p, _InitParams)
    of_weights, of_graph = (init(_InitParams(1 << 20, None, unset)) for unset in (True, False))
    matrix = ggml("ggml_new_tensor_2d", c_void_p, c_void_p, c_int, c_int64, c_int64)
    weights = matrix(of_weights, GGMLQuantizationType.Q4_0, _COLUMNS, _WEIGHT_ROWS)
    allocate = ggml("ggml_backend_alloc_ctx_tensors_from_buft", c_void_p, c_void_p, c_void_p)
    ggml("ggml_backend_buffer_clear", None, c_void_p, c_int)(allocate(of_weights, buffer_type), 0)
    inputs = matrix(of_graph, GGMLQuantizationType.F32, _COLUMNS, _INPUT_ROWS)
    ggml("ggml_set_zero", c_void_p, c_void_p)(inputs)
    product = ggml("ggml_mul_mat", c_void_p, *[c_void_p] * 3)(of_graph, weights, inputs)
    graph = ggml("ggml_new_graph", c_void_p, c_void_p)(of_graph)
    ggml("ggml_build_forward_expand", None, c_void_p, c_void_p)(graph, product)
    backend = ggml("ggml_backend_init_by_name", c_void_p, c_char_p, c_char_p)(b"CPU", None)
    return int(ggml("ggml_backend_graph_compute", c_int, c_void_p, c_void_p)(backend, graph))


if __name__ == "__main__":
    sys.exit(_multiply_in(_extra_buffer_types()[sys.argv[1]]))
