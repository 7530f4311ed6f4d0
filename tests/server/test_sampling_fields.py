"""Penalties, logprobs, several choices and the thinking budget, in OpenAI's two completion APIs."""

import math

import pytest

from tests.server.clients import check_types, joined

SAMPLED = {"temperature": 1.5, "max_tokens": 12}


@pytest.fixture(scope="module")
def server(serving, tiny):
    with serving(tiny) as client:
        yield client


def test_each_choice_is_the_answer_of_its_own_seed(server):
    alone = [server.chat("Hi", seed=seed, **SAMPLED) for seed in (5, 6, 7)]
    together = server.chat("Hi", seed=5, n=3, **SAMPLED)
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, usage = server.chat("Hi", seed=5, n=3, **SAMPLED, **options)
    check_types(together, *chunks)
    assert len({tuple(each.tokens) for each in alone}) == 3
    for index, (choice, expected) in enumerate(zip(together.choices, alone, strict=True)):
        assert (choice.index, choice.seed, choice.tokens) == (index, 5 + index, expected.tokens)
        own = [chunk for chunk in chunks if chunk.choices[0].index == index]
        assert joined(own) == choice.message.content == expected.choices[0].message.content
        assert own[-1].choices[0].finish_reason == "length"
    assert together.usage.total_tokens == alone[0].usage.prompt_tokens + 36
    assert usage.usage.completion_tokens == 36


def test_a_bias_picks_a_token_and_a_penalty_drives_the_answer_off_it(server):
    assert server.chat("Hi", max_tokens=4, logit_bias={"97": 100}).tokens == [97] * 4
    plain = server.chat("Hi", max_tokens=60).tokens
    for penalty in ("presence_penalty", "frequency_penalty"):
        assert len(set(server.chat("Hi", max_tokens=60, **{penalty: -2}).tokens)) < len(set(plain))


def test_logprobs_are_the_same_whole_and_streamed(server):
    fields = {"logprobs": True, "top_logprobs": 3, "max_tokens": 6, "logit_bias": {"97": 100}}
    whole, chunks = server.chat("Hi", **fields), list(server.chat("Hi", stream=True, **fields))
    check_types(whole, *chunks)
    entries = whole.choices[0].logprobs.content
    streamed = [each.choices[0].logprobs for each in chunks]
    assert entries == [entry for each in streamed if each for entry in each.content]
    assert [entry.token for entry in entries] == ["a"] * 6
    for entry in entries:
        assert len(entry.top_logprobs) == 3 and entry.logprob <= entry.top_logprobs[0].logprob
        assert 0 < sum(math.exp(each.logprob) for each in entry.top_logprobs) < 1
    assert server.chat("Hi", max_tokens=1).choices[0].logprobs is None


def test_logprobs_cover_the_content_and_not_the_thought(agent):
    [choice] = agent.chat("Rain?", logprobs=True).choices
    assert "".join(entry.token for entry in choice.logprobs.content) == choice.message.content
    assert choice.message.content.startswith("Looking")


@pytest.mark.parametrize("likeliest", [0, 2])
def test_a_completion_has_its_own_form_of_logprobs(agent, likeliest):
    body = {"prompt": "Rain?", "logprobs": likeliest, "max_tokens": 3}
    logprobs = agent.ask(body, "/v1/completions").json["choices"][0]["logprobs"]
    assert (logprobs["tokens"], logprobs["text_offset"]) == (["Two", " tow", "ns."], [0, 3, 7])
    assert [len(top) for top in logprobs["top_logprobs"]] == [max(likeliest, 1)] * 3
    assert logprobs["top_logprobs"][0]["Two"] == logprobs["token_logprobs"][0]


@pytest.mark.parametrize(
    "budget",
    [
        {"thinking": {"type": "enabled", "budget_tokens": 2}},
        {"reasoning": {"max_tokens": 2}},
        {"reasoning_budget": 2},
    ],
)
def test_a_thinking_budget_holds(agent, budget):
    answer = agent.chat("Rain?", budget, max_tokens=30)
    assert answer.choices[0].message.reasoning_content == "Two tow"
    assert answer.choices[0].message.content
    assert answer.usage.completion_tokens_details.reasoning_tokens == 2


def test_a_stop_text_ends_the_content_and_not_the_thought(agent):
    message = agent.chat("Rain?", stop=["towns", " now"]).choices[0].message
    assert (message.reasoning_content, message.content) == ("Two towns.", "Looking")


def test_a_call_is_streamed_as_its_name_and_then_pieces_of_its_arguments(serving, agent):
    tools = [{"type": "function", "function": {"name": "weather"}}]
    # Guesses from earlier answers could write the whole call in one round.
    with serving(agent.service.files.target.path, draft="none") as plain:
        chunks = list(plain.chat("Rain?", tools=tools, stream=True))
    check_types(*chunks)
    calls = [call for each in chunks for call in each.choices[0].delta.tool_calls or ()]
    first, *pieces = (call.function for call in calls if call.index == 0)
    assert (first.name, first.arguments) == ("weather", "") and len(pieces) > 1
    assert "".join(piece.arguments for piece in pieces) == '{"city": "Oslo"}'
