"""Stripes and the cache's layout change where llama.cpp reads, and not one bit of its logits."""

import random
import signal
import sys
from contextlib import closing, contextmanager

import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.backend import _cache_layout, _ggml, _kernels, _library, _striped_product
from specdec_cli.backend._context import Context
from specdec_cli.backend._devices import Placement
from specdec_cli.backend._striped_product import StripedProduct
from specdec_cli.backend._striper import Striper
from specdec_cli.backend._weights import Weights
from specdec_cli.models._header import read_header
from tests.support.tiny_models import ARCHITECTURES, LAYERS, write_tiny_model

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or "AVX2 = 1" not in _library.build()["features"],
    reason="The hook is for x86 CPUs.",
)


@contextmanager
def opened(path, threads=1, striped=False):
    striper = Striper(range(2, 17)) if striped else None
    with (
        closing(Weights(read_header(path), Placement(), SilentReporter())) as weights,
        closing(Context(weights, _kernels.FLASH_UNPACKED, 600, threads, striper)) as context,
    ):
        yield context


def logits_of_calls(context, prompt=240):
    """Every width, each twice so that llama.cpp reuses its graph, with rollbacks between."""
    dice = random.Random(0)
    found = [context.decode([dice.randrange(256) for _ in range(prompt)], 0, 1).tobytes()]
    position = prompt
    for width in sorted([*range(1, 17)] * 2):
        tokens = [dice.randrange(256) for _ in range(width)]
        found.append(context.decode(tokens, position, dice.choice((1, width))).tobytes())
        position += width if context.recurrent else dice.randint(1, min(width, 3))
        assert context.trim(position)
    return found


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or original(*given))
    return calls


def test_tensors_are_laid_out_as_in_this_build():
    assert _ggml.usable()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("threads", [1, 3])  # Three leave rows over, and thin matrices unstriped.
def test_stripes_change_no_logit(tmp_path, monkeypatch, architecture, threads):
    monkeypatch.setattr(_striped_product, "_COPIES_BYTES", 700)  # Several runs of steps.
    products = count_calls(monkeypatch, StripedProduct, "compute")
    model = write_tiny_model(tmp_path / "m.gguf", architecture, quant="Q8_0")
    with opened(model, threads) as usual, opened(model, threads, striped=True) as striped:
        assert logits_of_calls(striped) == logits_of_calls(usual)
    assert products


def test_a_graph_that_was_striped_still_runs_without_stripes(tmp_path):
    with opened(write_tiny_model(tmp_path / "m.gguf", quant="Q8_0"), striped=True) as context:
        expected = context.decode([1, 2, 3], 0, 3).tobytes()
        context.decode([4, 5, 6], 3, 3)
        context.clear()
        context.striper.widths = ()
        assert context.decode([1, 2, 3], 0, 3).tobytes() == expected


@pytest.mark.weights
@pytest.mark.parametrize(("quant", "striped"), [("Q8_0", True), ("Q4_0", False)])
def test_a_real_model_has_the_same_logits_by_head(smollm2, monkeypatch, quant, striped):
    with opened(smollm2("135M", quant), threads=2) as context:
        expected = logits_of_calls(context)
    monkeypatch.setattr(_cache_layout, "_LEAST_BYTES_PER_TOKEN", 0)
    views = count_calls(monkeypatch, _cache_layout, "_stride_by_head")
    with opened(smollm2("135M", quant), threads=2, striped=striped) as context:
        assert logits_of_calls(context) == expected
    assert views


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_only_a_graph_that_is_known_gets_the_layout(tmp_path, monkeypatch, architecture):
    model = write_tiny_model(tmp_path / "m.gguf", architecture)
    with opened(model) as context:
        expected = logits_of_calls(context)
    monkeypatch.setattr(_cache_layout, "_LEAST_BYTES_PER_TOKEN", 0)
    views = count_calls(monkeypatch, _cache_layout, "_stride_by_head")
    with opened(model) as context:
        assert logits_of_calls(context) == expected
    assert bool(views) == (ARCHITECTURES[architecture] == "llama")
    assert not _cache_layout.suits(read_header(model), _kernels.PADDED)


@pytest.mark.parametrize("step", ["take", "compute"])
def test_what_a_callback_raises_is_not_swallowed(tmp_path, step):
    with opened(write_tiny_model(tmp_path / "m.gguf", quant="Q8_0"), striped=True) as context:
        setattr(context.striper, step, lambda *given: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            context.decode([1, 2, 3], 0, 3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_waits_until_no_node_is_half_changed(tmp_path, monkeypatch, request, number):
    handler = signal.signal(number, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(number, handler))
    monkeypatch.setattr(_cache_layout, "_LEAST_BYTES_PER_TOKEN", 0)
    stride, finished = _cache_layout._stride_by_head, []

    def interrupted(view):
        signal.raise_signal(number)
        finished.append(stride(view))

    monkeypatch.setattr(_cache_layout, "_stride_by_head", interrupted)
    with opened(write_tiny_model(tmp_path / "m.gguf")) as context, pytest.raises(KeyboardInterrupt):
        context.decode([1, 2, 3], 0, 3)
    assert len(finished) == 4 * LAYERS  # Keys and values, written and read.
    assert signal.getsignal(number) is signal.default_int_handler
