"""Exact sets and steady widths, with the CPU made to behave as CUDA does."""

import random
import shutil
from itertools import pairwise

import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._runner import Runner
from specdec_cli.backend._steady import DeviceCosts, SteadySize
from specdec_cli.backend.calibration import _exact_sets
from specdec_cli.backend.placement import _devices
from tests.support import tiny_models
from tests.support.engines import loaded
from tests.support.stand_in_gpus import SimulatedCuda, flat_curve
from tests.support.tiny_models import write_tiny_model

NARROW, WIDE = (2, 3, 4), tuple(range(5, 17))
WIDTHS = range(1, 17)
PROMPT = [(7 * index) % 251 for index in range(40)]
SAMPLED = {"temperature": 0.9, "top_k": 40}
no_gpu = pytest.mark.skipif(not _devices.accelerators(), reason="this build sees no accelerator")


@pytest.fixture
def model(tmp_path):
    return write_tiny_model(tmp_path / "m.gguf", quant="Q8_0", trained_context=4096)


def steep_curve(width):
    return 5e-3 * (1 + 0.15 * (width - 1))


def widths_of(model, **values):
    with loaded(model, **{"threads": 1, **values}) as generate:
        return tuple(generate.models.describe()["widths"])


def chosen(curve, key, sets=(NARROW, WIDE), widest_round=16):
    return _exact_sets.choose(sets, {width: curve(width) for width in WIDTHS}, key, widest_round)


@pytest.mark.parametrize(("curve", "expected"), [(flat_curve, WIDE), (steep_curve, NARROW)])
def test_a_wide_set_is_taken_where_its_rows_are_cheap_however_noisy_the_clock(curve, expected):
    dice = random.Random(0)
    for machine in range(30):
        assert chosen(lambda width: curve(width) * dice.uniform(1, 1.1), machine) == expected


def test_the_widest_set_is_not_taken_for_its_width_alone():
    sets = (NARROW, (5, 6, 7, 8), tuple(range(9, 17)))
    assert chosen(lambda width: flat_curve(width) * (1 + (width > 8)), "a", sets) == sets[1]


def test_a_set_that_a_hybrid_could_not_take_back_is_passed_over():
    assert chosen(flat_curve, "a", widest_round=4) == NARROW


def test_timings_that_cannot_be_remembered_have_no_say(specdec_home):
    specdec_home.write_text("A file where the folder should be.")
    assert chosen(flat_curve, "a") == NARROW


def test_calibrating_again_on_a_changed_clock_keeps_the_set(model, monkeypatch, specdec_home):
    cuda = SimulatedCuda(monkeypatch)
    cuda.noise = 0.2
    assert widths_of(model) == WIDE
    cuda.curve = steep_curve
    shutil.rmtree(specdec_home / "calibration")
    assert widths_of(model, mmap=False) == WIDE


def test_named_kernels_keep_the_narrowest_set(model, monkeypatch):
    SimulatedCuda(monkeypatch)
    assert widths_of(model, kernels="flash") == NARROW


@pytest.mark.parametrize(
    "cells", [range(100, 256), range(256, 512), range(512, 768), range(2048, 4096)]
)
def test_a_gpu_is_probed_in_the_first_blocks_and_at_a_long_context(model, monkeypatch, cells):
    cuda = SimulatedCuda(monkeypatch, curve=steep_curve)
    cuda.offset = lambda width, position: width > 4 and position in cells
    assert widths_of(model) == (1, 2, 3, 4)


def test_a_gpu_is_probed_past_a_sliding_window(tmp_path, monkeypatch):
    monkeypatch.setattr(tiny_models, "SLIDING_WINDOW", 3000)
    model = write_tiny_model(
        tmp_path / "m.gguf", "sliding-window", quant="Q8_0", trained_context=8192
    )
    cuda = SimulatedCuda(monkeypatch, curve=steep_curve)
    cuda.offset = lambda width, position: width > 4 and position > 3000
    assert widths_of(model) == (1, 2, 3, 4)


def test_rounding_that_follows_the_length_of_the_cache_costs_no_batch_size(model, monkeypatch):
    cuda = SimulatedCuda(monkeypatch)
    cuda.offset = lambda width, position: (position + width - 1) // 256
    assert widths_of(model) == tuple(WIDTHS)


@pytest.mark.parametrize(("padded", "notices"), [(1.04, 0), (1.12, 1)])
def test_what_padding_costs_plain_decoding_is_stated(model, monkeypatch, padded, notices):
    SimulatedCuda(monkeypatch, curve=lambda width: 5e-3 * (padded if width > 1 else 1))
    reporter = SilentReporter()
    with loaded(model, threads=1, reporter=reporter) as generate:
        described = generate.models.describe()
    assert described["padding_cost"] == pytest.approx(padded)
    assert described["width_change_seconds"] == pytest.approx(3e-3)
    assert sum("12% longer" in notice for notice in reporter.notices) == notices


def test_the_policy_is_told_what_a_run_costs_and_not_each_width_alone(model, monkeypatch):
    SimulatedCuda(monkeypatch, kernels_from=())
    with loaded(model, threads=1) as generate:
        curve = generate.models.cost_curve()
    assert curve[1] == pytest.approx(flat_curve(1))
    assert flat_curve(4) * 1.02 < curve[4] < flat_curve(4) + 1e-3


def paced(curve, change, calls):
    steady = SteadySize(DeviceCosts({width: curve(width) for width in WIDTHS}, change))
    return [steady.pick(WIDTHS, tokens) for tokens in calls]


def test_plain_decoding_is_never_padded_and_returns_after_guessing_stops():
    widths = paced(flat_curve, 3e-3, [1] * 20 + [16, 3, 9, 2] + [1] * 30)
    assert widths[:24] == [1] * 20 + [16] * 4
    assert flat_curve(max(widths[-15:])) < 1.01 * flat_curve(1)


def test_where_a_change_is_free_nothing_is_padded():
    calls = [4, 2, 9, 1, 16, 3, 3, 1]
    assert paced(steep_curve, 0.0, calls) == calls


@pytest.mark.parametrize("curve", [flat_curve, steep_curve])
def test_steady_sizes_cost_no_more_than_one_size_or_every_size(curve):
    dice = random.Random(0)
    calls = [min(1 + int(dice.expovariate(0.3)), 16) for _ in range(400)]

    def seconds(widths):
        changes = sum(a != b for a, b in pairwise(widths))
        return sum(map(curve, widths)) + 3e-3 * changes

    assert seconds(paced(curve, 3e-3, calls)) < 1.15 * min(seconds(calls), seconds([16] * 400))


@pytest.mark.parametrize("architecture", ["llama", "hybrid-snapshots", "recurrent"])
def test_steady_padding_changes_no_token(tmp_path, monkeypatch, architecture):
    SimulatedCuda(monkeypatch, kernels_from=(2,))
    target = write_tiny_model(tmp_path / "t.gguf", architecture, quant="Q8_0")
    draft = write_tiny_model(tmp_path / "d.gguf", architecture, quant="Q8_0", noise=0.1)
    with loaded(target, draft, threads=1, max_tokens=80, **SAMPLED) as generate:
        assert generate.models.bit_exact
        plain = generate(PROMPT, draft="none").tokens
        for guesses in ("auto", 3, 20):
            stats = generate(PROMPT, draft_tokens=guesses)
            assert stats.tokens == plain
        assert stats.total.accepted > 0


@pytest.mark.parametrize(
    "simulated", [True, pytest.param(False, marks=[pytest.mark.accelerator, no_gpu])]
)
def test_graphs_are_seldom_built_again(model, monkeypatch, simulated):
    if simulated:
        SimulatedCuda(monkeypatch, kernels_from=())
    dice = random.Random(0)
    calls = [dice.randint(1, 8) for _ in range(30)]

    def builds(target):
        target.reset()
        target.start(PROMPT)
        text, before = list(PROMPT), target.context.graph_builds
        for tokens in calls:
            text.append(1)
            list(target.score(text, [2] * (tokens - 1), tokens))
        return target.context.graph_builds - before

    with loaded(model, threads=1) as generate:
        steady = generate.engine.target
        unsteady = builds(LlamaModel(Runner(steady.context), steady.sizes.exact))
        assert builds(steady) <= (3 if simulated else unsteady)
    assert unsteady > 20 or not simulated


def test_a_draft_keeps_its_graph_too(model, tmp_path, monkeypatch):
    cuda = SimulatedCuda(monkeypatch, kernels_from=())
    draft = write_tiny_model(tmp_path / "d.gguf", quant="Q8_0", noise=0.05)
    with loaded(model, draft, threads=1, max_tokens=120, draft_tokens=2, **SAMPLED) as generate:
        cuda.calls.clear()
        stats = generate(PROMPT, lookup=False)
        (context,) = (each.context for each in generate.engine.drafts.values())
    built = [built for owner, _, built in cuda.calls if owner is context]
    assert stats.total.accepted > 30
    assert len(built) > 60
    assert sum(built) <= 4
