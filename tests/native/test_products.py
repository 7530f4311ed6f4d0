"""Each format against llama.cpp's dequantization in float64, on each instruction set."""

from contextlib import closing

import numpy as np
import pytest
from gguf import GGML_QUANT_SIZES

from specdec_cli.backend.native._library import NativeModel, runnable
from tests.support.ggml_graphs import Graph, Type, dequantized, quantized
from tests.support.weight_formats import FLOATS, FORMATS, uneven, weights_in

COVERED_IN_0_2 = (
    "Q8_0",
    "Q4_0",
    "Q5_0",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
    "MXFP4",
    *FLOATS,
)
# Where a block keeps its floats, if not in its first two bytes.
FACTORS = {
    **dict.fromkeys(("Q4_1", "Q5_1", "Q4_K", "Q5_K"), slice(4)),
    **{"Q2_K": slice(80, 84), "Q3_K": slice(108, 110), "Q6_K": slice(208, 210), "MXFP4": slice(1)},
}
each_format = pytest.mark.parametrize("kind", [Type[name] for name in FORMATS], ids=FORMATS)


def columns_for(kind, blocks):
    return 13 * blocks if kind.name in FLOATS else GGML_QUANT_SIZES[kind][0] * blocks


def as_multiplied(inputs, kind):
    """Quantized weights meet inputs that are rounded to 255 steps, 32 at a time."""
    if kind.name in FLOATS:
        return inputs.astype(np.float64)
    groups = inputs.reshape(-1, 32)
    most = np.abs(groups).max(1, keepdims=True).clip(1e-20)
    steps = np.rint(groups * (np.float32(127) / most))
    return (steps * most.astype(np.float64) / 127).reshape(inputs.shape)


def multiply(model, stored, kind, inputs, experts=None, *, mapped=False, threads=1):
    with Graph() as graph:
        sources = [graph.tensor(stored, kind, inputs.shape[-1], mapped), graph.tensor(inputs)]
        if experts is None:
            return graph.compute(graph.node("mul_mat", *sources), model, threads)
        node = graph.node("mul_mat_id", *sources, graph.tensor(experts))
        return graph.compute(node, model, threads)


def everywhere(native, *problem):
    """The result, which no instruction set, thread count or way of reading may change."""
    results = []
    for name in runnable():
        for mapped, threads in ((False, 1), (True, 3)):
            with native(name) as model:
                results.append(multiply(model, *problem, mapped=mapped, threads=threads))
                assert bool(model.copied_bytes) == mapped
    assert len({result.tobytes() for result in results}) == 1
    return results[0]


def assert_close(found, weights, inputs, formula="...rc,...tc->...tr"):
    expected = np.einsum(formula, weights, inputs)
    # A minimum is subtracted after the sum, so the error goes with the row's largest weight.
    largest = np.abs(weights).max(-1, keepdims=True) + 0 * weights
    bound = 4e-7 * np.einsum(formula, largest, np.abs(inputs))
    assert (np.abs(found.reshape(expected.shape) - expected) <= bound).all()


@each_format
@pytest.mark.parametrize(("rows", "blocks", "tokens"), [(1, 1, 1), (37, 3, 7), (96, 5, 70)])
def test_any_shape_matches_float64(native, kind, rows, blocks, tokens):
    dice, columns = np.random.default_rng(rows), columns_for(kind, blocks)
    stored, inputs = weights_in(kind, dice, rows, columns), uneven(dice, tokens, columns)
    inputs[-1, :32] *= tokens == 1
    found = everywhere(native, stored, kind, inputs)
    assert_close(found, dequantized(stored, kind, columns), as_multiplied(inputs, kind))


@pytest.mark.parametrize("kind", [Type[name] for name in FORMATS if name not in FLOATS])
def test_the_largest_bytes_overflow_nothing(native, kind):
    """Row n is made of the byte n, or of random ones, wherever that gives finite weights."""
    dice, columns = np.random.default_rng(0), columns_for(kind, 1)
    stored = weights_in(kind, dice, 512, columns)
    bytes_ = np.vstack(
        [np.indices(stored[:256].shape)[0], dice.integers(0, 256, stored[256:].shape)]
    )
    kept = FACTORS.get(kind.name, slice(2))
    bytes_[:, kept] = stored[:, kept]
    stored = bytes_.astype(np.uint8)
    inputs = np.float32([[1] * columns, [-1] * columns, [1, 1, -1, -1] * (columns // 4)])
    assert_close(
        everywhere(native, stored, kind, inputs), dequantized(stored, kind, columns), inputs
    )


@each_format
def test_a_token_has_the_same_bits_in_any_batch(native, kind):
    dice, columns = np.random.default_rng(1), columns_for(kind, 9)
    stored, inputs = weights_in(kind, dice, 40, columns), uneven(dice, 67, columns)
    for name in runnable():
        with native(name) as model:
            whole = multiply(model, stored, kind, inputs)[0, 0]
            for width in (1, 2, 3, 4, 5, 16, 33):
                part = multiply(model, stored, kind, inputs[-width:], threads=2)[0, 0]
                assert part.tobytes() == whole[-width:].tobytes()


@each_format
@pytest.mark.parametrize(("tokens", "shared_input"), [(1, True), (5, False), (90, True)])
def test_experts(native, kind, tokens, shared_input):
    dice, columns = np.random.default_rng(2), columns_for(kind, 2)
    stored = weights_in(kind, dice, 5, 35, columns)
    inputs = uneven(dice, tokens, 1 if shared_input else 3, columns)
    # As in llama.cpp, the chosen ones are a view of a ranking. Expert 4 is never chosen.
    experts = dice.random((tokens, 4)).argsort().astype(np.int32)[:, :3]
    experts[-1, 1] = -1
    weights = dequantized(stored, kind, columns)[experts] * (experts >= 0)[..., None, None]
    used = np.broadcast_to(as_multiplied(inputs, kind), (tokens, 3, columns))
    assert_close(everywhere(native, stored, kind, inputs, experts), weights, used, "terc,tec->ter")


@pytest.mark.parametrize("kind", [Type.Q4_K, Type.F16])
def test_stacked_matrices_are_broadcast_over_strided_inputs(native, kind):
    dice, columns = np.random.default_rng(3), columns_for(kind, 1)
    stored = weights_in(kind, dice, 2, 2, 19, columns)
    inputs = uneven(dice, 4, 3, 6, columns).swapaxes(1, 2)
    weights = dequantized(stored, kind, columns).repeat(2, 0).repeat(3, 1)
    assert_close(everywhere(native, stored, kind, inputs), weights, as_multiplied(inputs, kind))


@pytest.mark.parametrize("damage", [np.nan, np.inf])
def test_an_input_that_is_no_number_is_not_hidden(native, damage):
    stored, inputs = quantized(np.ones((4, 64)), Type.Q8_0), np.ones((2, 64), np.float32)
    inputs[1, 40] = damage
    for name in runnable():
        with native(name) as model:
            found = multiply(model, stored, Type.Q8_0, inputs)[0, 0]
        assert np.isfinite(found).tolist() == [[True] * 4, [False] * 4]


def test_a_copy_that_does_not_fit_is_not_made(native):
    stored, inputs = quantized(np.ones((64, 64)), Type.F16), np.ones((1, 64), np.float32)
    with native(runnable()[0], copy_bytes=stored.nbytes - 1) as model:
        assert (multiply(model, stored, Type.F16, inputs, mapped=True) == 64).all()
        assert model.copied_bytes == 0


def test_another_format_is_left_to_llama_cpp_and_named():
    dice = np.random.default_rng(4)
    problem = quantized(uneven(dice, 8, 256), Type.TQ2_0), Type.TQ2_0, uneven(dice, 2, 256)
    with closing(NativeModel(0)) as model:
        assert (multiply(model, *problem) == multiply(None, *problem)).all()
        assert model.left_to_llama_cpp == ("MUL_MAT tq2_0",)


@each_format
def test_the_formats_that_0_2_left_to_llama_cpp_can_stay_there(monkeypatch, kind):
    dice = np.random.default_rng(5)
    problem = weights_in(kind, dice, 8, 256), kind, uneven(dice, 2, 256)
    monkeypatch.setenv("SPECDEC_FORMATS", "0.2")
    with closing(NativeModel(0)) as model:
        found = multiply(model, *problem)
        assert bool(model.left_to_llama_cpp) == (kind.name not in COVERED_IN_0_2)
        assert kind.name in COVERED_IN_0_2 or (found == multiply(None, *problem)).all()


def test_an_operation_that_may_mix_tokens_is_named():
    with closing(NativeModel(0)) as model, Graph() as graph:
        node = graph.node("cumsum", graph.tensor(np.ones((2, 3), np.float32)))
        assert graph.compute(node, model)[0, 0].tolist() == [[1, 2, 3]] * 2
        assert model.left_to_llama_cpp == ("CUMSUM",)
