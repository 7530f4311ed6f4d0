"""Whole models on the native kernels: the same bits every way, and close to the true ones."""

import ctypes
import os

import numpy as np
import pytest
from scipy.special import log_softmax

from specdec_cli.backend._kernels import FLASH, NATIVE
from specdec_cli.backend._library import llama, load
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.backend.native._library import runnable
from tests.support.contexts import context_of, logits_in_calls
from tests.support.tiny_models import ARCHITECTURES, write_tiny_model

# Past 256 tokens llama.cpp gives attention a second block of the cache.
TEXT = [(7 * index) % 251 for index in range(280)]
PROSE = (
    "The ferry left at six, before the market had opened. Mara counted the crates twice, wrote "
    "the total on her wrist, and went below to see why the engine was knocking.\n\n"
    "def mean(values):\n    if not values:\n        raise ValueError('no values')\n"
    "    return sum(values) / len(values)\n\n"
    "Water expands when it freezes, because its molecules settle into an open lattice. That is "
    "why ice floats, why pipes burst in winter, and why a lake freezes from the top down."
)


def assert_same_bits(found, expected):
    assert found
    assert [at for at, row in found.items() if row.tobytes() != expected[at].tobytes()] == []


@pytest.mark.parametrize("quant", ["Q4_0", "F16"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_width_split_or_thread_count_changes_a_bit(tmp_path, architecture, quant):
    model = write_tiny_model(tmp_path / "m.gguf", architecture, quant=quant)
    with context_of(model) as context:
        expected = logits_in_calls(context, TEXT, [1])
        for widths in (range(2, 25), range(32, 24, -1), [280], [65, 3], [255, 2, 1]):
            assert_same_bits(logits_in_calls(context, TEXT, widths), expected)
        for threads in (2, 3):
            context.use_threads(threads)
            assert_same_bits(logits_in_calls(context, TEXT, [250, 1, 29]), expected)
        assert context.native.left_to_llama_cpp == ()


@pytest.mark.parametrize("architecture", ["llama", "sliding-window", "moe"])
def test_no_instruction_set_or_way_of_reading_changes_a_bit(tmp_path, monkeypatch, architecture):
    model = write_tiny_model(tmp_path / "m.gguf", architecture, quant="Q8_0")
    with context_of(model) as context:
        expected = logits_in_calls(context, TEXT[:70], [32])
    for name in runnable():
        monkeypatch.setenv("SPECDEC_ISA", name)
        for mmap in (True, False):
            with context_of(model, mmap=mmap) as context:
                assert_same_bits(logits_in_calls(context, TEXT[:70], [40, 1, 7]), expected)
                assert bool(context.native.copied_bytes) == mmap


def test_weights_that_would_not_fit_twice_are_read_in_place(tmp_path, monkeypatch):
    model = write_tiny_model(tmp_path / "m.gguf", quant="Q8_0")
    with context_of(model) as context:
        expected = logits_in_calls(context, TEXT[:20], [20])
    free = "specdec_cli.backend.native._library.available_memory"
    monkeypatch.setattr(free, lambda: model.stat().st_size)
    with context_of(model) as context:
        assert_same_bits(logits_in_calls(context, TEXT[:20], [20]), expected)
        assert context.native.copied_bytes == 0


@pytest.mark.weights
def test_real_weights_give_the_same_bits_every_way(smollm2):
    tokens = Tokenizer(smollm2()).encode(PROSE, special=False)[:48]
    with context_of(smollm2()) as context:
        expected = logits_in_calls(context, tokens, [1, 2, 3, 4, 5, 16])
    with context_of(smollm2(), threads=2, mmap=False) as context:
        assert_same_bits(logits_in_calls(context, tokens, [41, 7]), expected)


def widened(source, destination):
    """The same weights in F32, by llama.cpp's dequantization."""
    load()
    params = llama.llama_model_quantize_default_params()
    params.ftype, params.allow_requantize, params.nthread = llama.LLAMA_FTYPE_ALL_F32, True, 1
    paths = os.fsencode(source), os.fsencode(destination)
    assert llama.llama_model_quantize(*paths, ctypes.pointer(params)) == 0
    return destination


@pytest.mark.weights
def test_it_is_about_as_close_to_f32_as_llama_cpp(smollm2, tmp_path):
    tokens = Tokenizer(smollm2()).encode(PROSE, special=False)

    def log_probabilities(path, kernels):
        with context_of(path, kernels) as context:
            rows = list(logits_in_calls(context, tokens, [16]).values())
        return log_softmax(np.float64(rows), axis=1)

    wide = widened(smollm2(), tmp_path / "f32.gguf")
    truth = log_probabilities(wide, FLASH)
    wide.unlink()
    ours, theirs = (
        (np.exp(truth) * (truth - log_probabilities(smollm2(), kernels))).sum(1).mean()
        for kernels in (NATIVE, FLASH)
    )
    assert 0 < ours <= 1.25 * theirs < 0.02
