"""Random weights in each format that the native kernels cover."""

import numpy as np
from gguf import GGML_QUANT_SIZES

from tests.support.ggml_graphs import quantized

FLOATS = ("F32", "F16", "BF16")
FORMATS = (
    *("Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "MXFP4"),
    *("IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_NL", "IQ4_XS", *FLOATS),
)


def uneven(dice, *shape):
    """Scales differ along a row, so that a scale in the wrong place shows."""
    scales = np.exp(dice.normal(size=(*shape[:-1], shape[-1] // 16 + 1))).repeat(16, -1)
    return (dice.normal(0.3, 1, shape) * scales[..., : shape[-1]]).astype(np.float32)


def weights_in(kind, dice, *shape):
    if not kind.name.startswith(("IQ2", "IQ3")):
        return quantized(uneven(dice, *shape), kind)
    # llama.cpp takes seconds to set up these quantizers, and random blocks reach more of a grid.
    columns, size = GGML_QUANT_SIZES[kind]
    blocks = dice.integers(0, 256, (*shape[:-1], shape[-1] // columns, size), np.uint8)
    blocks[..., :2] = dice.normal(size=(*blocks.shape[:-1], 1)).astype(np.float16).view(np.uint8)
    return blocks.reshape(*shape[:-1], -1)
