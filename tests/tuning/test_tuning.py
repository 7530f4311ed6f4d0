"""Which setup wins, with real engines on a tiny model and scripted speeds."""

import random
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.config._settings import Settings
from specdec_cli.display._tuning import print_tuning
from specdec_cli.evaluation.bench._prompts import load_prompts
from specdec_cli.evaluation.tune import _tuning
from specdec_cli.evaluation.tune._race import Timing
from tests.support.tiny_models import write_tiny_model


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    """`speeds` on the clock: of each drafter, of the other setup, and of the winner again."""
    target = write_tiny_model(tmp_path / "target.gguf")

    def tuned(*speeds, in_replay=1.5, noise=0.0, drafts=()):
        screen, script, wobble = _tuning.screen, iter(speeds), random.Random(1)

        def scripted_replay(*given):
            return [
                replace(trial, tokens_per_second=in_replay if trial.setup else 1.0)
                for trial in screen(*given)
            ]

        def timings(speed, prompts, runs):
            numbers = [number for number in range(len(prompts)) for _ in range(runs)]
            return [Timing(n, 8, wobble.lognormvariate(0, noise) / speed) for n in numbers]

        def scripted_clock(engine, arms, prompts, runs):
            return [timings(next(script) if arm.speculates else 1, prompts, runs) for arm in arms]

        monkeypatch.setattr(_tuning, "_setups", lambda *given: [{"threads": 1}])
        monkeypatch.setattr(_tuning, "screen", scripted_replay)
        monkeypatch.setattr(_tuning, "race", scripted_clock)
        settings = Settings(target=str(target), threads=1, max_tokens=8, seed=1)
        return _tuning.tune(settings, drafts, load_prompts(None, 2), 2, SilentReporter())

    return tuned


@pytest.mark.parametrize(
    ("in_replay", "on_the_clock", "setup", "speedup"),
    [
        (1.5, (2, 3, 2), {"threads": 1}, 3),
        (1.5, (2, 2.04), {}, 2),
        (1.02, (2,), {}, 2),
        (1.5, (2, 3, 3), {}, 2),  # The machine became faster.
    ],
)
def test_another_setup_must_clearly_win_in_replay_and_twice_on_the_clock(
    tuned, in_replay, on_the_clock, setup, speedup
):
    tuning = tuned(*on_the_clock, in_replay=in_replay)
    assert tuning.winner.setup == setup
    assert tuning.speedup.ratio == pytest.approx(speedup)


def test_a_gain_within_the_noise_changes_no_setup_and_is_called_unclear(tuned, capsys):
    tuning = tuned(1.3, 2.2, 1.3, noise=0.6)
    assert tuning.other_setup.speedup.ratio > 1.2
    assert (tuning.winner.setup, tuning.speedup.verdict) == ({}, "unclear")
    print_tuning(tuning, None)
    shown = " ".join(capsys.readouterr().out.split())
    assert "The result is unclear" in shown and "the defaults stay" in shown
    assert "Best" not in shown
    assert not re.search(r"\dx(?! \()", shown), "a ratio without its interval"


def test_the_clock_and_not_the_replay_decides_between_the_best_two(tuned, tmp_path):
    draft = write_tiny_model(tmp_path / "small.gguf", noise=0.1)
    tuning = tuned(1.5, 3, in_replay=1, drafts=[(str(draft),)])
    assert (tuning.winner.draft, tuning.lead.against.draft) == ("lookup", "small")
    assert tuning.lead.speedup.ratio == pytest.approx(2)


@pytest.mark.parametrize(
    ("devices", "chosen_kernels", "others"),
    [
        ((), None, [{"kernels": "padded"}]),
        (("gpu",), None, [{"draft_gpu_layers": 0}, {"kernels": "padded"}]),
        ((), "flash", []),
    ],
)
def test_it_tries_promising_threads_the_draft_on_the_cpu_and_the_other_attention(
    devices, chosen_kernels, others
):
    placement = SimpleNamespace(devices=devices)
    engine = SimpleNamespace(
        files=SimpleNamespace(threads=8, draft_placement=placement, drafts=["draft.gguf"]),
        models=SimpleNamespace(kernels="flash"),
    )
    settings = Settings(target="target.gguf", kernels=chosen_kernels)
    setups = _tuning._setups(engine, settings, {8: 1.0, 6: 0.9, 2: 4.0})
    assert list(setups) == [{"threads": 6}, *others]


def test_no_other_kernels_are_tried_where_the_native_ones_run():
    files = SimpleNamespace(threads=2, draft_placement=SimpleNamespace(devices=()), drafts=[])
    engine = SimpleNamespace(files=files, models=SimpleNamespace(kernels="native"))
    assert list(_tuning._setups(engine, Settings(target="target.gguf"), {2: 1.0})) == []
