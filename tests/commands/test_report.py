"""`specdec report`, inside the test's process."""

import json

import pytest
from typer.testing import CliRunner

from specdec_cli._errors import BadInput, CheckFailed
from specdec_cli.commands import _report
from specdec_cli.commands._app import app
from specdec_cli.decoding._acceptance import Exact, Judgement
from specdec_cli.display._private import scrubber
from tests.support.tiny_models import write_tiny_model


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.setattr(_report, "_PROMPTS", 1)
    monkeypatch.setattr(_report, "_TOKENS", 16)
    target = write_tiny_model(tmp_path / "Jo Private" / "target.gguf")
    line = ["report", "-t", "1", "-m", str(target)]
    return lambda *flags: CliRunner().invoke(app, [*line, *map(str, flags)])


def test_it_holds_all_three_parts_and_no_folder(report, tmp_path):
    draft = write_tiny_model(tmp_path / "Jo Private" / "small.gguf", noise=0.1)
    result = report("--draft", draft)
    assert result.exit_code == 0, result.output
    for part in ("## specdec doctor", "**Identical:** 128 tokens", "| small k=auto |", "Passed"):
        assert part in result.stdout
    assert "Private" not in result.stdout and "pytest" not in result.stdout


def test_a_slow_model_gets_less_to_do(report, monkeypatch):
    monkeypatch.setattr(_report, "_VERIFY_SECONDS", 0)
    monkeypatch.setattr(_report, "_BENCH_SECONDS", -1)
    printed = json.loads(report("--json").stdout)
    assert printed["passed"] is True
    assert all(part in printed["markdown"] for part in ("64 tokens", "1 of 2 measurements"))


def test_a_fault_in_the_engine_is_found_by_both_verify_and_bench(report, tmp_path, monkeypatch):
    judge = Exact.judge

    def keeps_every_guess(self, logits, history, guess):
        return Judgement(guess.token) if guess else judge(self, logits, history, guess)

    monkeypatch.setattr(Exact, "judge", keeps_every_guess)
    profile = tmp_path / "always.yaml"
    profile.write_text("draft_tokens: 3")
    draft = write_tiny_model(tmp_path / "poor.gguf", noise=1.0)
    result = report("--json", "--profile", profile, "--draft", draft)
    printed = json.loads(result.stdout)
    assert isinstance(result.exception, CheckFailed) and printed["passed"] is False
    for part in ("**Different:**", "| NO |", "**Failed** `identical`", "a bug in specdec"):
        assert part in printed["markdown"]


def test_a_failure_is_reported_too(report, tmp_path):
    result = report("--draft", tmp_path / "Jo Private" / "gone.gguf")
    assert isinstance(result.exception, BadInput)
    assert "Processor" in result.stdout and "The model gone.gguf does not exist" in result.stdout


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("Use `--draft '/mnt/Jo Private/a.gguf'`: it", "Use `--draft 'a.gguf'`: it"),
        ("Use --draft ../jo/b.gguf.", "Use --draft b.gguf."),
        (r"Cannot read C:\Users\jo\c.gguf: no", "Cannot read c.gguf: no"),
        ("/opt/jo/lib/libggml.so: cannot open", "libggml.so: cannot open"),
        ("RPC0[box:50052] and https://mirror.test/jo.", "RPC0[HOST:PORT] and URL."),
        ("owner/repo:Q8_0 at 9 tok/s, 7/7, w/ AVX", "owner/repo:Q8_0 at 9 tok/s, 7/7, w/ AVX"),
    ],
)
def test_only_a_paths_last_name_is_shared(text, shared):
    assert scrubber(["/mnt/Jo Private/a.gguf", "lookup"], ["box:50052"])(text) == shared
