from types import SimpleNamespace

import pytest
import typer

from specdec_cli._reporter import SilentReporter
from specdec_cli.commands import _tune
from specdec_cli.config._profiles import save_profile
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.decoding._stop_conditions import StopConditions
from specdec_cli.evaluation.tune._replay import ReplayedTarget
from tests.support.table_models import Scripted, costs_of, decode, letter
from tests.support.tiny_models import write_tiny_model


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_replay_gives_the_recorded_tokens_and_charges_the_calibrated_cost(temperature):
    text = [1, 2, 3, 4, 5, 6, 7, 8]
    target = ReplayedTarget(text, 9, costs_of(lambda width: 1000.0 * (1 + width)))
    policy = Scripted(lambda tokens: text[len(tokens) :][:2])
    rule, stopping = (
        Exact(Sampler(temperature, repeat_penalty=1.3)),
        StopConditions(letter, (), (), 7, 7),
    )
    stats = Statistics.of(decode(target, text[:1], policy, rule, stopping, target.clock))
    assert stats.tokens == text[1:]
    assert stats.verify_seconds == pytest.approx(8000, rel=0.01)


def test_it_finds_drafts_that_pair_and_saves_a_profile_that_runs(specdec, hub, tmp_path):
    target = write_tiny_model(tmp_path / "models" / "SmolLM2-9B-tiny.gguf")
    write_tiny_model(target.with_name("fits.gguf"), quant="Q8_0")
    write_tiny_model(target.with_name("alien.gguf"), quant="Q8_0", tokenizer="other")
    flags = ("--limit", 2, "-n", 16, "--temp", 0.5, "-t", 1, "--save", "mine")
    result = specdec.json("tune", "-m", target, *flags)
    assert {trial["draft"] for trial in result["trials"]} == {"fits", "lookup"}
    assert (result["winner"]["temperature"], hub.requests) == (0.5, [])
    assert not {"seed", "max_tokens"} & set(result["winner"])
    assert len(specdec.json("generate", "Hi", "--profile", "mine", "-n", 5)["tokens"]) == 5


def test_it_reports_in_words(specdec, pair):
    out, _ = specdec("tune", *pair, "--limit", 2, "-n", 16)
    assert all(word in out for word in ("draft", "lookup", "wall clock", "--save"))


def test_a_bad_profile_name_is_refused_before_any_work(specdec, hub):
    assert "cannot name a profile" in specdec("tune", "--save", "../x", code=2)[1]
    assert hub.requests == []


@pytest.mark.parametrize(("terminal", "answer"), [(True, True), (True, False), (False, None)])
def test_a_download_is_asked_about_only_on_a_terminal(terminal, answer, tmp_path, hub, monkeypatch):
    target = write_tiny_model(tmp_path / "target" / "Tiny-8B-F32.gguf")
    hub.publish("own/small", {"s-Q8_0.gguf": write_tiny_model(tmp_path / "s.gguf", quant="Q8_0")})
    save_profile("tiny", {"target": "own/Tiny-8B-GGUF", "draft": "own/small:Q8_0"}, "")
    questions, reporter = [], SilentReporter()
    monkeypatch.setattr(typer, "confirm", lambda text, err: questions.append(text) or answer)
    stream = SimpleNamespace(isatty=lambda: terminal)
    monkeypatch.setattr(_tune, "sys", SimpleNamespace(stdin=stream, stderr=stream))
    found = _tune._found(Settings(target=str(target)), reporter, fetch=False)
    assert (found, len(questions)) == ([("own/small:Q8_0",)] if answer else [], terminal)
    assert bool(hub.requests) == bool(answer)
    assert ("--draft auto fetches it" in reporter.notices[0]) != bool(answer)


def test_it_says_why_there_is_no_draft_to_try(tmp_path):
    target, reporter = write_tiny_model(tmp_path / "target.gguf"), SilentReporter()
    assert _tune._found(Settings(target=str(target)), reporter, fetch=True) == []
    assert "small enough to pay" in reporter.notices[0]
