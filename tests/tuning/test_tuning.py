"""Which setup wins, with real engines on a tiny model and scripted speeds."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.bench._prompts import load_prompts
from specdec_cli.config._settings import Settings
from specdec_cli.tuning import _tuning
from tests.support.tiny_models import write_tiny_model


@pytest.mark.parametrize(
    ("in_replay", "on_the_clock", "setup", "speedup"),
    [(1.5, 1.5, {"threads": 1}, 3), (1.5, 1.02, {}, 2), (1.02, 1.5, {}, 2)],
)
def test_another_setup_must_clearly_win_both_in_replay_and_on_the_clock(
    in_replay, on_the_clock, setup, speedup, tmp_path, monkeypatch
):
    replay, confirm = _tuning._replay, _tuning._confirm

    def scripted_replay(*given):
        return [
            replace(trial, tokens_per_second=in_replay if trial.setup else 1.0)
            for trial in replay(*given)
        ]

    def scripted_clock(trial, *given, **options):
        speed = 2 * (on_the_clock if trial.setup else 1)
        return [
            pair._replace(seconds=pair.tokens / speed, reference_seconds=pair.reference_tokens)
            for pair in confirm(trial, *given, **options)
        ]

    monkeypatch.setattr(_tuning, "_setups", lambda *given: [{"threads": 1}])
    monkeypatch.setattr(_tuning, "_replay", scripted_replay)
    monkeypatch.setattr(_tuning, "_confirm", scripted_clock)
    target = write_tiny_model(tmp_path / "target.gguf")
    settings = Settings(target=str(target), threads=2, max_tokens=8, seed=1)
    tuning = _tuning.tune(settings, [], load_prompts(None, 2), 1, SilentReporter())
    assert tuning.winner.setup == setup
    assert tuning.speedup.ratio == pytest.approx(speedup)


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
    session = SimpleNamespace(
        files=SimpleNamespace(threads=8, draft_placement=placement, drafts=["draft.gguf"]),
        models=SimpleNamespace(kernels="flash"),
    )
    settings = Settings(target="target.gguf", kernels=chosen_kernels)
    setups = _tuning._setups(session, settings, {8: 1.0, 6: 0.9, 2: 4.0})
    assert list(setups) == [{"threads": 6}, *others]
