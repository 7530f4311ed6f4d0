import json

import jsonschema
import openai
import pytest

from tests.server.clients import joined, prompt_of, said
from tests.server.fixed_answers import LLAMA_3, QWEN, THINKING_QWEN, write_fixed_answer

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Köln"]}},
    "required": ["city"],
}
DAY = {"type": "object", "properties": {"day": {"enum": ["Monday"]}}, "required": ["day"]}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": CITY}},
    {"type": "function", "function": {"name": "agenda", "parameters": DAY}},
]
OSLO, KOLN = ("weather", {"city": "Oslo"}), ("weather", {"city": "Köln"})
QWEN_CALLS = [
    "Looking.\n<tool",
    '_call>\n{"name": "weather", "argu',
    'ments": {"city": "Oslo"}}\n</tool_call>',
    '\n<tool_call>\n{"name": "weather", "arguments": {"city": "Köln"}}\n</tool_call>',
]
LLAMA_CALL = ['{"name": "wea', 'ther", "parameters": ', '{"city": "Oslo"}}']


def _server(template, pieces):
    @pytest.fixture(scope="module")
    def server(serving, tmp_path_factory):
        path = tmp_path_factory.mktemp("fixed") / "model.gguf"
        with serving(write_fixed_answer(path, template, pieces)) as client:
            yield client

    return server


qwen = _server(QWEN, QWEN_CALLS)
llama = _server(LLAMA_3, LLAMA_CALL)


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    path = tmp_path_factory.mktemp("fixed") / "model.gguf"
    return write_fixed_answer(path, THINKING_QWEN, ["Two and", " two.\n</th", "ink>\n\n", "Four"])


def calls_of(message):
    calls = message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("family", "content", "calls"), [("qwen", "Looking.", [OSLO, KOLN]), ("llama", None, [OSLO])]
)
def test_calls_come_back_as_tool_calls(request, family, content, calls, stream):
    server = request.getfixturevalue(family)
    if stream:
        completions = server.openai.chat.completions
        with completions.stream(model="any", messages=said("Rain?"), tools=TOOLS) as events:
            [choice] = events.get_final_completion().choices
    else:
        [choice] = server.chat("Rain?", tools=TOOLS).choices
    assert (choice.message.content or None, calls_of(choice.message)) == (content, calls)
    assert choice.finish_reason == "tool_calls"
    assert len({call.id for call in choice.message.tool_calls}) == len(calls)


@pytest.mark.parametrize("family", ["qwen", "llama"])
def test_tools_calls_and_results_reach_the_template(request, family, generations):
    server = request.getfixturevalue(family)
    message = server.chat("Rain?", tools=TOOLS).choices[0].message
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": "sleet"} for call in message.tool_calls
    ]
    server.chat([*said("Rain?"), message.model_dump(), *results], tools=TOOLS)
    first, second = map(prompt_of, generations)
    assert '"agenda"' in first
    assert '{"city": "Oslo"}' in second and "sleet" in second


@pytest.mark.parametrize("family", ["qwen", "llama"])
def test_a_named_tool_is_called_though_the_model_wants_another(request, family):
    choice = {"type": "function", "function": {"name": "agenda"}}
    server = request.getfixturevalue(family)
    [answer] = server.chat("Rain?", tools=TOOLS, tool_choice=choice, max_tokens=200).choices
    assert calls_of(answer.message) == [("agenda", {"day": "Monday"})]


def test_a_required_call_is_made_by_a_model_that_would_only_talk(serving, tmp_path):
    with serving(write_fixed_answer(tmp_path / "talker.gguf", LLAMA_3, ["No, thanks"])) as server:
        [free] = server.chat("Rain?", tools=TOOLS).choices
        [bound] = server.chat("Rain?", tools=TOOLS, tool_choice="required").choices
    assert (free.message.content, free.finish_reason) == ("No, thanks", "stop")
    [(name, arguments)] = calls_of(bound.message)
    jsonschema.validate(arguments, {"weather": CITY, "agenda": DAY}[name])
    assert bound.finish_reason == "tool_calls"


def test_a_forced_call_with_a_schema_that_cannot_be_enforced_is_refused_before_a_stream(qwen):
    remote = {"type": "object", "properties": {"a": {"$ref": "other.json"}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": remote}}]
    with pytest.raises(openai.BadRequestError, match=r"\$ref"):
        qwen.chat("Rain?", tools=tools, tool_choice="required", stream=True)


def test_without_parallel_calls_a_required_call_ends_the_answer(serving, tmp_path):
    asked = {"tools": TOOLS[1:], "tool_choice": "required", "max_tokens": 200}
    with serving(write_fixed_answer(tmp_path / "eager.gguf", QWEN, ["\n<"])) as server:
        [many] = server.chat("Rain?", **asked).choices
        [choice] = server.chat("Rain?", **asked, parallel_tool_calls=False).choices
    assert len(many.message.tool_calls) > 1 and many.finish_reason == "length"
    assert calls_of(choice.message) == [("agenda", {"day": "Monday"})]
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)


def test_without_parallel_calls_only_the_first_comes_back(qwen):
    answer = qwen.chat("Rain?", tools=TOOLS, parallel_tool_calls=False)
    assert calls_of(answer.choices[0].message) == [OSLO]


@pytest.mark.parametrize("fields", [{}, {"tools": TOOLS, "tool_choice": "none"}])
def test_where_no_call_is_wanted_none_comes_back(llama, fields):
    [choice] = llama.chat("Rain?", max_tokens=8, **fields).choices
    assert choice.message.content and not choice.message.tool_calls


def test_a_call_that_is_cut_off_is_not_passed_off_as_one(qwen):
    [choice] = qwen.chat("Rain?", tools=TOOLS, max_tokens=2).choices
    assert (choice.finish_reason, choice.message.tool_calls) == ("length", None)


def test_thoughts_are_kept_apart_from_the_content(serving, thinker):
    with serving(thinker) as server:
        message = server.chat("2+2?").choices[0].message
        chunks = list(server.chat("2+2?", stream=True))
        [cut] = server.chat("2+2?", max_tokens=1).choices
        raw = server.openai.completions.create(model="any", prompt="2+2?")
    assert (message.reasoning_content, message.content) == ("Two and two.", "Four")
    assert (joined(chunks, "reasoning_content"), joined(chunks)) == ("Two and two.", "Four")
    assert (cut.message.reasoning_content, cut.message.content) == ("Two and", "")
    assert cut.finish_reason == "length"
    assert raw.choices[0].text == "Two and two.\n</think>\n\nFour"


def test_hidden_thoughts_are_not_sent(serving, thinker):
    with serving(thinker, reasoning="hide") as server:
        answer, chunks = server.chat("2+2?"), list(server.chat("2+2?", stream=True))
    assert answer.choices[0].message.content == joined(chunks) == "Four"
    assert not any("Two" in each.to_json() for each in [answer, *chunks])


def test_a_request_can_ask_for_the_thoughts_that_the_flag_turns_off(serving, thinker):
    with serving(thinker, reasoning="off") as server:
        off, on = server.chat("2+2?"), server.chat("2+2?", reasoning_effort="high")
    assert off.usage.prompt_tokens > on.usage.prompt_tokens  # The template closed the thought.
    assert on.choices[0].message.reasoning_content == "Two and two."


def test_tools_are_refused_where_no_template_could_show_them(serving, thinker):
    with serving(thinker, raw=True) as server, pytest.raises(openai.BadRequestError) as refused:
        server.chat("Rain?", tools=TOOLS)
    assert refused.value.param == "tools"
