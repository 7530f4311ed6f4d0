"""The flags for penalties, bias, logprobs and thoughts, from the command line to stdout."""

import json

import pytest

from specdec_cli._errors import BadInput
from specdec_cli.commands._settings import settings_from
from specdec_cli.config._settings import first_problem
from tests.support.tiny_models import CHATML, write_tiny_model

SCHEMA = '{"const": {"sum": 4}}'


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    """It thinks `xxx...` without end."""
    template = CHATML + "{% if add_generation_prompt %}<think>\n{% endif %}"
    path = write_tiny_model(tmp_path_factory.mktemp("m") / "m.gguf", chat_template=template)
    return "generate", "Hi", "-m", path, "-t", 1, "-q", "--logit-bias", "120=100"


def test_flags_and_profile_keys_give_the_same_settings(tmp_path):
    values = {"presence_penalty": -1, "frequency_penalty": 0.5, "reasoning_budget": 0}
    lines = ["target: m.gguf", "logit_bias: {7: -100, 8: 1.5, 9: -2}", "logprobs: 0"]
    lines += [f"{name}: {value}" for name, value in values.items()]
    (profile := tmp_path / "p.yaml").write_text("\n".join(lines))
    flags = settings_from(target="m", logit_bias=["7=-100, 8+1.5", "9-2"], logprobs=0, **values)
    assert flags.request == settings_from(profile=str(profile)).request
    assert flags.logit_bias == {7: -100, 8: 1.5, 9: -2}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("logit_bias", [text]) for text in ("the=1", "7", "7=101", "7=nan", "7=much")),
        *(("presence_penalty", 2.5), ("logprobs", 21), ("reasoning_budget", -1)),
    ],
)
def test_a_bad_value_is_refused_by_its_flag(name, value):
    with pytest.raises(BadInput, match="--" + name.replace("_", "-")):
        settings_from(target="m", **{name: value})


def test_a_limit_in_a_hidden_thought_names_the_budget(specdec, thinker):
    out, err = specdec(*thinker, "--reasoning", "hide", "-n", 15)
    assert not out and "still thinking" in err and "--reasoning-budget" in err
    result = specdec.json(*thinker, "-n", 15, "--reasoning-budget", 4, "--logprobs", 2)
    assert (result["reasoning"], result["stats"]["reasoning_tokens"]) == ("xxxx", 4)
    assert "".join(each["token"] for each in result["logprobs"]) == result["text"]
    assert {len(each["top_logprobs"]) for each in result["logprobs"]} == {2}


def test_under_a_schema_stdout_has_a_thought_only_on_request(specdec, thinker):
    command = *thinker, "--reasoning-budget", 4, "--json-schema", SCHEMA
    assert json.loads(specdec(*command)[0]) == {"sum": 4}
    assert specdec(*command, "--reasoning", "show")[0].startswith("xxxx\n</think>")


@pytest.mark.parametrize(
    ("name", "value", "demand"),
    [
        ("parallel", "0", "should be auto, or a whole number from 1 to 32"),
        ("temperature", "9x", "should be a valid number"),
    ],
)
def test_a_bad_value_is_told_what_would_do(name, value, demand):
    assert first_problem({name: value}) == (name, demand)
