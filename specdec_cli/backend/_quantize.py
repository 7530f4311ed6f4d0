"""Quantization of a GGUF file by llama.cpp."""

import ctypes
import os
from pathlib import Path

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.backend._cores import usable_cores

# The types that llama.cpp can make without an importance matrix.
QUANTS = (
    *("Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1", "Q4_0"),
    *("IQ4_NL", "IQ4_XS", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K"),
)
# llama.cpp's default of 8 GiB would hold the largest tensor several times over.
_BUFFER_BYTES = 64 * 2**20


def quantize(source: Path, destination: Path, quant: str) -> None:
    """Write `source` to `destination` as one of QUANTS."""
    from specdec_cli.backend import _library  # Importing it loads llama.cpp.

    _library.load()
    params = _library.llama.llama_model_quantize_default_params()
    params.ftype = getattr(_library.llama, f"LLAMA_FTYPE_MOSTLY_{quant}")
    params.nthread = usable_cores()
    params.max_buf_size = _BUFFER_BYTES
    status = _library.interruptible(
        lambda: _library.llama.llama_model_quantize(
            os.fsencode(source), os.fsencode(destination), ctypes.pointer(params)
        )
    )
    if status != 0:
        raise EnvironmentFailure(
            f"llama.cpp could not quantize to {quant}: {_library.recent_errors()}\n"
            f"Check the free space in {destination.parent}, then run the command again."
        )
