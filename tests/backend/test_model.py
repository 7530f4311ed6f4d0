"""The model seam on tiny models: whatever the calls were, a position has one row of logits."""

import random
from contextlib import closing, contextmanager

import numpy as np
import pytest

from specdec_cli._errors import EnvironmentFailure
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend import _kernels, _library
from specdec_cli.backend._context import Context
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._runner import Runner
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.placement._devices import Placement
from specdec_cli.models.gguf._header import read_header
from tests.support.tiny_models import ARCHITECTURES, write_tiny_model


@contextmanager
def opened(path, widths, size=600, threads=1):
    with (
        closing(Weights(read_header(path), Placement(), SilentReporter())) as weights,
        closing(Context(weights, _kernels.PADDED, size, threads)) as context,
    ):
        yield LlamaModel(Runner(context), widths)


def spy_on_widths(model):
    widths, decode = [], model.context.decode

    def spy(tokens, position, rows):
        widths.append(len(tokens))
        return decode(tokens, position, rows)

    model.context.decode = spy
    return widths


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("widths", [None, (2, 3), (3, 4, 8)])
def test_rollback_padding_and_splitting_leave_no_trace(tmp_path, architecture, widths):
    dice = random.Random(0)
    text = [dice.randrange(256) for _ in range(120)]
    with opened(write_tiny_model(tmp_path / "m.gguf", architecture), widths) as model:
        model.start(text[:5])
        expected = [row.copy() for row in model.score(text[:6], text[6:], len(text) - 5)]
        model.start(text[:5])
        calls, length, rounds = spy_on_widths(model), 6, 0
        while length < 100:
            right, wrong = dice.randint(0, 9), dice.randint(0, 9)
            guesses = text[length : length + right] + [text[length + right] ^ 1] * wrong
            rows = model.score(text[:length], guesses, len(guesses) + 1)
            for offset, row in zip(range(right + 1), rows, strict=False):
                np.testing.assert_allclose(row, expected[length - 6 + offset], atol=0.1)
            length, rounds = length + right + 1, rounds + 1
    assert widths is None or set(calls) <= set(widths)
    assert sum(calls) < 30 * rounds, "replays pile up"


def test_a_wide_call_stops_where_its_rows_stop_being_read(tmp_path):
    with opened(write_tiny_model(tmp_path / "m.gguf"), (1, 2, 3)) as model:
        model.start([1, 2])
        calls = spy_on_widths(model)
        rows = model.score([1, 2, 3], [4] * 11, 12)
        for _ in range(4):
            next(rows)
    assert calls == [3, 3]


def test_on_llama_cpps_kernels_only_whole_chunks_are_not_read_again(tmp_path):
    with opened(write_tiny_model(tmp_path / "m.gguf"), (1, 2, 3)) as model:
        calls = spy_on_widths(model)
        first, seconds = model.start([1] * 520)
        assert model.start([1] * 520) == (first, seconds)
        model.start([1] * 530)
    assert calls == [512, 8, 18]


def test_single_tokens_and_batches_get_the_same_threads(tmp_path):
    with opened(write_tiny_model(tmp_path / "m.gguf"), None, threads=3) as model:
        handle, llama = model.context.handle, _library.llama
        assert (llama.llama_n_threads(handle), llama.llama_n_threads_batch(handle)) == (3, 3)


def test_running_out_of_memory_says_what_to_reduce(tmp_path, monkeypatch):
    def fail_to_allocate(model, params):
        _library._on_log(4, b"failed to allocate buffer for kv cache\n", None)

    monkeypatch.setattr(_library.llama, "llama_init_from_model", fail_to_allocate)
    path = write_tiny_model(tmp_path / "m.gguf")
    with pytest.raises(EnvironmentFailure, match=r"(?s)memory.*--ctx"), opened(path, None):
        pass
