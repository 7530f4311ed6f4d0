import json

import pytest
from typer.testing import CliRunner

from specdec_cli._errors import CheckFailed
from specdec_cli.backend._context import Context
from specdec_cli.commands._app import app
from specdec_cli.decoding._acceptance import Exact, Judgement


def test_it_passes_beyond_256_tokens_greedy_and_sampled(specdec, pair):
    result = specdec.json("verify", *pair)
    assert (result["identical"], result["max_logit_difference"], result["prompts"]) == (True, 0, 2)
    assert result["tokens"] == 2 * 2 * 2 * 96
    assert result["longest_context"] > 256
    assert {each["temperature"] for each in result["comparisons"]} == {0, 0.8}
    assert [(each["tokens"], each["mismatch"]) for each in result["batched"]] == [(96, None)] * 4


def test_it_compares_constrained_answers(pair):
    arguments = ["verify", *map(str, pair), "--limit", "1", "-k", "3", "--json"]
    result = json.loads(
        CliRunner().invoke(app, [*arguments, "--json-schema", '{"const": 123}']).stdout
    )
    assert (result["identical"], result["tokens"]) == (True, 2 * len("123$"))


def test_a_lossy_rule_fails_with_exit_1(specdec, pair):
    out, err = specdec("verify", *pair, "--accept", "threshold", "--limit", 1, code=1)
    assert "Different" in out
    assert all(word in err for word in ("position", "margin", "acceptance rule"))


@pytest.fixture
def failure(pair):
    def failure(*flags):
        arguments = ["verify", *map(str, pair), "--limit", "1", "-k", "3", "--json", *flags]
        result = CliRunner().invoke(app, arguments)
        assert isinstance(result.exception, CheckFailed)
        return json.loads(result.stdout)["comparisons"][0]["mismatch"], str(result.exception)

    return failure


def test_different_logits_are_blamed_on_numerics(failure, monkeypatch):
    decode = Context.decode

    def skewed(self, tokens, position, rows):
        logits = decode(self, tokens, position, rows)
        logits[:, 65] += 100 * (rows > 1)
        return logits

    monkeypatch.setattr(Context, "decode", skewed)
    mismatch, message = failure("--no-bit-exact")
    assert (mismatch["position"], mismatch["speculative_text"]) == (1, "A")
    assert mismatch["margin"] > 0
    assert "numerics" in message


def test_equal_logits_are_blamed_on_specdec(failure, monkeypatch):
    judge = Exact.judge

    def gullible(self, logits, history, guess):
        return Judgement(guess.token) if guess else judge(self, logits, history, guess)

    monkeypatch.setattr(Exact, "judge", gullible)
    mismatch, message = failure()
    assert (mismatch["cause"], mismatch["logit_difference"]) == ("bug", 0)
    assert "bug in specdec" in message
