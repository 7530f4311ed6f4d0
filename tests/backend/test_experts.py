"""llama.cpp's CPU backend changes kernel for an expert that gets eight rows."""

from unittest import mock

import gguf
import numpy as np
import pytest

from specdec_cli.backend._kernels import BY_NAME
from tests.support import tiny_models
from tests.support.contexts import context_of, logits_in_calls
from tests.support.engines import loaded


def write_many_experts(path):
    """Its experts are so many that the probe's varied tokens give none of them eight rows.

    Their last matrices are random blocks of IQ1_S, which the native kernels lack.
    """
    add_tensor, kind = gguf.GGUFWriter.add_tensor, gguf.GGMLQuantizationType.IQ1_S

    def add(writer, name, values, raw_dtype):
        if "ffn_down_exps" in name:
            shape = gguf.quant_shape_to_byte_shape(values.shape, kind)
            values, raw_dtype = np.random.default_rng(0).integers(256, size=shape, dtype="u1"), kind
            values[..., :2] = np.float16([0.01]).view("u1")  # The scale.
        add_tensor(writer, name, values, raw_dtype=raw_dtype)

    with (
        mock.patch.multiple(tiny_models, INNER=256, EXPERTS=32),
        mock.patch.object(gguf.GGUFWriter, "add_tensor", add),
    ):
        return tiny_models.write_tiny_model(path, "moe")


@pytest.mark.parametrize("kernels", ["auto", "flash"])
def test_the_sizes_called_exact_agree_when_all_rows_go_to_the_same_experts(tmp_path, kernels):
    model = write_many_experts(tmp_path / "m.gguf")
    with loaded(model, threads=1, kernels=kernels) as generate:
        found = generate.models.describe()
    assert len(found["widths"]) >= 3
    with context_of(model, BY_NAME[found["kernels"]]) as context:
        rows = [logits_in_calls(context, [65] * 48, [size]) for size in found["widths"]]
    for each in rows[1:]:
        assert all(np.array_equal(each[row], rows[0][row]) for row in range(32))


def test_experts_on_the_native_kernels_keep_every_size(tmp_path):
    model = tiny_models.write_tiny_model(tmp_path / "m.gguf", "moe", quant="Q8_0")
    with loaded(model, threads=1, kernels="native") as generate:
        assert generate.models.describe()["widths"] == list(range(1, 33))
