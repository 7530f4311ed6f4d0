"""Logit bias, logprobs and the thinking budget, on real llama.cpp with tiny models."""

import json

import pytest

from specdec_cli._errors import BadInput
from specdec_cli.engine._generation import Generation
from tests.support.engines import loaded
from tests.support.tiny_models import CHATML, EOS, write_tiny_model

OPENS_A_THOUGHT = CHATML + "{% if add_generation_prompt %}<think>\n{% endif %}"
ARMS = [{"draft_tokens": 5}, {"draft": "lookup"}, {}]
LETTERS = dict.fromkeys(range(ord("a"), ord("g")), 20)


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    target = write_tiny_model(folder / "target.gguf", chat_template=OPENS_A_THOUGHT)
    draft = write_tiny_model(folder / "draft.gguf", noise=0.1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECDEC_HOME", str(folder))
        with loaded(target, draft, threads=1, max_tokens=60) as generate:

            def answer(**values):
                request = generate.settings.request.changed(**values)
                prompt = generate.files.encode([{"role": "user", "content": "Hi"}], request)
                generation = Generation(generate.engine, prompt, request)
                list(generation.steps())
                return generation

            yield answer


@pytest.mark.parametrize("temperature", [0, 0.9])
def test_speculation_changes_no_token_and_no_bit_of_a_logprob(answer, temperature):
    values = {"presence_penalty": 0.7, "frequency_penalty": 0.4, "logit_bias": LETTERS}
    values |= {"temperature": temperature, "logprobs": 3, "reasoning_budget": 9}
    plain = answer(draft="none", **values).stats
    assert len(plain.logprobs) == len(plain.tokens) == 60
    for arm in ARMS:
        guessed = answer(**arm, **values).stats
        assert (guessed.tokens, guessed.logprobs) == (plain.tokens, plain.logprobs)
        assert guessed.total.accepted
    for name in ("presence_penalty", "frequency_penalty"):
        assert answer(**values | {name: -2}).stats.tokens != plain.tokens


def test_logprobs_are_the_models_own_whatever_steers_the_pick(answer):
    (free,) = answer(logprobs=20, max_tokens=1).stats.logprobs
    assert (free.token, free.logprob) == free.top[0]
    second = free.top[1]
    steering = {"logit_bias": {second[0]: 100}, "temperature": 0.3, "top_k": 1, "repeat_penalty": 2}
    (steered,) = answer(logprobs=20, max_tokens=1, **steering).stats.logprobs
    assert steered == (*second, free.top)
    assert not answer(max_tokens=1).stats.logprobs


def test_an_entry_has_openais_keys_and_the_end_has_no_bytes(answer):
    generation = answer(logprobs=2, reasoning="off", grammar='root ::= "é"')
    entries = list(map(generation.logprob_entry, generation.stats.logprobs))
    assert [each["bytes"] for each in entries] == [[0xC3], [0xA9], []]
    assert [each["token"] for each in entries] == [r"\xc3", r"\xa9", "<|im_end|>"]
    assert [*entries[0]["top_logprobs"][1]] == ["token", "logprob", "bytes"]


def test_a_bias_bans_a_token_or_ends_the_answer_and_must_name_a_token(answer):
    (first,) = answer(max_tokens=1).stats.tokens
    assert first not in answer(logit_bias={first: -100}).stats.tokens
    assert answer(logit_bias={"120": 100}, max_tokens=3).stats.text == "xxx"
    with pytest.raises(BadInput, match="token 264, and this model's ids end at 263"):
        answer(logit_bias={264: 1, EOS: 1})


@pytest.mark.parametrize("budget", [0, 1, 12])
def test_the_budget_closes_the_thought_and_changes_nothing_before(answer, budget):
    thought = answer(logit_bias=LETTERS).answer.reasoning
    cut = answer(logit_bias=LETTERS, reasoning_budget=budget)
    assert cut.stats.text.startswith(thought[:budget] + "\n</think>")
    assert (cut.answer.reasoning or "", cut.reasoning_tokens) == (thought[:budget], budget)
    assert cut.answer.content


def test_a_budget_has_no_effect_without_a_thought(answer):
    without = answer(reasoning="off")
    assert answer(reasoning="off", reasoning_budget=2).stats.tokens == without.stats.tokens
    assert without.reasoning_tokens == 0


@pytest.mark.parametrize("arm", [{"draft": "none"}, *ARMS, {"accept": "rejection"}])
def test_a_schema_or_a_forced_call_follows_the_closed_thought(answer, arm):
    schema = {"properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}
    schema |= {"type": "object", "additionalProperties": False}
    values = {"reasoning_budget": 5, "logit_bias": LETTERS, "max_tokens": 200, **arm}
    values |= {"temperature": 0.7}
    fitted = answer(json_schema=schema, **values)
    assert json.loads(fitted.answer.content) in ({"n": 1}, {"n": 2})
    tools = [{"type": "function", "function": {"name": "count", "parameters": schema}}]
    called = answer(tools=tools, tool_choice="required", parallel_tool_calls=False, **values)
    assert [call["function"]["name"] for call in called.answer.tool_calls] == ["count"]
    assert fitted.reasoning_tokens == called.reasoning_tokens == 5
