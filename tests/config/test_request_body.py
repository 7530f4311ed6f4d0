import json

import pytest

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli._validation import BadKey
from specdec_cli.config._body_values import NO_LIMIT
from specdec_cli.config._question import Question, read_prompt
from specdec_cli.config._request_body import Body

SCHEMA = {"type": "object", "properties": {}}
TOOL = {"type": "function", "function": {"name": "now", "parameters": SCHEMA}}
NAMED = {"type": "function", "function": {"name": "now"}}
THINKS = {"template_vars": {"enable_thinking": True}}
HELLO = {"role": "user", "content": "Hello"}


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ({"temperature": 0, "top_p": None, "stop": []}, {"temperature": 0}),
        ({"max_completion_tokens": 5, "max_tokens": 9}, {"max_tokens": 5}),
        ({"n_predict": -1, "top_k": -1}, {"max_tokens": NO_LIMIT, "top_k": 0}),
        ({"top_p": 0, "repeat_last_n": 64}, {"top_p": 1e-9}),
        ({"parallel_tool_calls": False}, {"parallel_tool_calls": False}),
        ({"seed": -2}, {"seed": 2**64 - 2}),
        ({"options": {"repeat_penalty": 1.1}}, {"repeat_penalty": 1.1}),
        ({"system": [{"type": "text", "text": "Be"}]}, {"system": "Be"}),
        ({"tools": [TOOL], "tool_choice": NAMED}, {"tools": [TOOL], "tool_choice": NAMED}),
        ({"tools": [{"name": "now", "input_schema": SCHEMA}]}, {"tools": [TOOL]}),
        ({"response_format": {"type": "json_object"}}, {"json_schema": {"type": "object"}}),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
            {"json_schema": SCHEMA},
        ),
        ({"reasoning_effort": "none"}, {"reasoning": "off"}),
        (
            {"reasoning_effort": "low", "chat_template_kwargs": {"a": 1}},
            {"template_vars": {"reasoning_effort": "low", "a": 1}},
        ),
        ({"model": "m", "n": 1, "logprobs": False, "top_logprobs": False}, {"logprobs": None}),
        ({"max_tokens": 9, "n_predict": 5}, {"max_tokens": 5}),
        ({"temperature": "0.5", "seed": -1}, {"temperature": 0.5, "seed": None}),
        ({"format": "json"}, {"json_schema": {"type": "object"}}),
        ({"json_schema": {}}, {"json_schema": {}}),
        ({"logprobs": True}, {"logprobs": 0}),
        ({"logprobs": True, "top_logprobs": 3}, {"logprobs": 3}),
        ({"logit_bias": {"7": -100}}, {"logit_bias": {7: -100}}),
        ({"frequency_penalty": 1.5}, {"frequency_penalty": 1.5}),
        ({"thinking": {"type": "disabled"}}, {"reasoning": "off"}),
        ({"think": False}, {"reasoning": "off"}),
        ({"reasoning": "hide"}, {"reasoning": "hide"}),
        ({"thinking": {"type": "enabled", "budget_tokens": 4}}, THINKS | {"reasoning_budget": 4}),
        ({"reasoning": {"max_tokens": 4}}, THINKS | {"reasoning_budget": 4}),
        ({"reasoning": {"exclude": True}}, THINKS | {"reasoning": "hide"}),
        ({"thinking_budget_tokens": 0}, {"reasoning_budget": 0}),
        ({"reasoning_budget": -1}, {"reasoning_budget": NO_LIMIT}),
    ],
)
def test_keys_become_the_values_of_a_request(body, values):
    read = Body.read(body)
    assert (read.values, read.unsupported, read.unknown) == (values, [], [])


def test_what_cannot_be_honoured_is_named_and_no_key_reaches_a_model_or_a_file():
    body = Body.read({"n": 2, "mirostat": 1, "draft": "a.gguf", "target": "b.gguf"})
    assert (body.values, body.unsupported) == ({}, ["n", "mirostat"])
    assert body.unknown == ["draft", "target"]


def test_unknown_keys_inside_an_object_are_named_too():
    assert Body.read({"reasoning": {"effort": "low", "summary": "auto"}}).unknown == [
        "reasoning.summary"
    ]


@pytest.mark.parametrize(
    "body",
    [
        {"temperature": -1},
        {"max_tokens": True},
        {"top_p": False},
        {"parallel_tool_calls": "some"},
        {"max_completion_tokens": 0},
        {"stop": [1]},
        {"system": "\ud800"},
        {"tools": [{"type": "web_search"}]},
        {"tools": [TOOL, TOOL]},
        {"tool_choice": NAMED},
        {"tool_choice": "required"},
        {"response_format": {"type": "json_schema"}},
        {"chat_template_kwargs": "a"},
        {"presence_penalty": 3},
        {"logit_bias": {"the": 1}},
        {"top_logprobs": 21},
        {"thinking": {"budget_tokens": "few"}},
        {"thinking_token_budget": -2},
        {"reasoning": 7},
    ],
)
def test_a_bad_value_is_refused_by_its_key(body):
    [key] = body
    with pytest.raises(BadKey, match=f"`{key}") as refusal:
        Body.read(body)
    assert refusal.value.key == key


@pytest.fixture
def ask(tmp_path):
    def ask(document, prompt=None):
        (tmp_path / "chat.json").write_text(json.dumps(document))
        reporter = SilentReporter()
        return read_prompt(prompt, [], tmp_path / "chat.json", reporter), reporter.notices

    return ask


def test_a_messages_file_hands_on_its_other_keys(ask):
    messages = [{"role": "system", "content": "Two"}, HELLO]
    prediction = {"type": "content", "content": "Hi"}
    body = {"messages": messages, "system": "One", "prediction": prediction, "n": 2, "tmep": 1}
    question, [notice] = ask(body)
    assert question == Question([HELLO], {"system": "One\n\nTwo"}, "Hi")
    assert "`n`, `tmep`" in notice


def test_a_session_file_and_an_empty_history_are_read_without_a_word(ask):
    assert ask({"version": 1, "messages": [HELLO]}) == ask([], "Hello") == (Question([HELLO]), [])
    with pytest.raises(BadInput, match="no messages, and there is no prompt"):
        ask([])
    with pytest.raises(BadInput, match="version 2"):
        ask({"version": 2, "messages": [HELLO]})
