"""OpenAI's Responses API, asked by the real client."""

import json
from typing import Literal

import openai
import pydantic
import pytest

from tests.server.clients import check_types, prompt_of, said

PATH = "/v1/responses"
WEATHER = {"name": "weather", "description": "Rain?", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", **WEATHER, "strict": False}]
OUTPUT = [
    ("reasoning", "Two towns."),
    ("message", "Looking now."),
    ("function_call", '{"city": "Oslo"}'),
    ("function_call", '{"city": "Köln"}'),
]


def create(server, **fields):
    return server.openai.responses.create(**{"model": "any", "input": "Rain?"} | fields)


def texts_of(items):
    return [
        (item.type, item.arguments if item.type == "function_call" else item.content[0].text)
        for item in items
    ]


def test_a_whole_response_has_the_thought_the_words_and_the_calls(agent):
    response = create(agent, tools=TOOLS, instructions="Be brief.", metadata={"run": "7"})
    check_types(response)
    assert (response.status, texts_of(response.output)) == ("completed", OUTPUT)
    assert (response.instructions, response.metadata) == ("Be brief.", {"run": "7"})
    assert response.usage.output_tokens_details.reasoning_tokens == 3
    assert response.usage.total_tokens == response.usage.input_tokens + 12
    assert len({item.id for item in response.output}) == 4


def test_a_stream_adds_up_to_the_same_response(agent):
    events = list(create(agent, tools=TOOLS, stream=True))
    check_types(*events)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == events[-1].response.output and texts_of(done) == OUTPUT
    for index, (_, text) in enumerate(OUTPUT):
        own = [event for event in events if getattr(event, "output_index", None) == index]
        assert own[0].type == "response.output_item.added"
        assert "".join(getattr(event, "delta", "") for event in own) == text
    with agent.openai.responses.stream(model="any", input="Rain?", tools=TOOLS) as stream:
        assert texts_of(stream.get_final_response().output) == OUTPUT


def test_a_history_gives_the_prompt_that_the_chat_api_gives(agent, generations):
    output = create(agent, tools=TOOLS).output
    ids = [item.call_id for item in output[2:]]
    results = [
        {"type": "function_call_output", "call_id": ids[0], "output": "sleet"},
        {"type": "function_call_output", "call_id": ids[1], "output": [text_part("sun")]},
    ]
    history = [*said([text_part("Rain?")]), *output, *results]
    again = create(agent, input=history, instructions="Be brief.", tools=TOOLS)
    assert "ignored_fields" not in again.to_dict()

    tools = [{"type": "function", "function": WEATHER}]
    message = agent.chat("Rain?", tools=tools).choices[0].message
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": text}
        for call, text in zip(message.tool_calls, ("sleet", "sun"), strict=True)
    ]
    system = {"role": "system", "content": "Be brief."}
    agent.chat([system, *said("Rain?"), message, *results], tools=tools)
    assert prompt_of(generations[1]) == prompt_of(generations[3])
    assert "sleet" in prompt_of(generations[1]) and "Köln" in prompt_of(generations[1])
    counted = agent.openai.responses.input_tokens.count(input="Rain?", tools=TOOLS)
    assert counted.input_tokens == len(generations[0].prompt)


def text_part(text):
    return {"type": "input_text", "text": text}


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_is_cut_off_inside_a_call_is_incomplete_and_has_no_call(agent, stream):
    response = create(agent, tools=TOOLS, max_output_tokens=9, stream=stream)
    if stream:
        *_, last = response
        assert last.type == "response.incomplete"
        response = last.response
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )
    assert "function_call" not in [item.type for item in response.output]
    assert response.output[-1].status == "incomplete"


def test_the_client_parses_an_answer_into_its_model(agent):
    class Sky(pydantic.BaseModel):
        colour: Literal["blue"]

    fields = {"model": "any", "input": "Sky?", "reasoning": {"effort": "none"}}
    response = agent.openai.responses.parse(**fields, text_format=Sky)
    assert response.output_parsed == Sky(colour="blue")


def test_a_named_tool_is_called(agent):
    now = {"type": "function", "name": "now", "parameters": None}
    choice = {"type": "function", "name": "now"}
    response = create(agent, tools=[*TOOLS, now], tool_choice=choice)
    check_types(response)
    assert (response.output[-1].name, json.loads(response.output[-1].arguments)) == ("now", {})


def test_logprobs_are_those_of_the_text(agent):
    fields = {"include": ["message.output_text.logprobs"], "top_logprobs": 2}
    [part] = create(agent, **fields).output[-1].content
    assert b"".join(bytes(entry.bytes) for entry in part.logprobs).decode() == part.text
    assert {len(entry.top_logprobs) for entry in part.logprobs} == {2}


def test_what_changes_nothing_here_is_listed(agent):
    fields = {"include": ["reasoning.encrypted_content"], "truncation": "auto", "store": False}
    response = create(agent, **fields, reasoning={"summary": "auto"}, text={"verbosity": "low"})
    assert sorted(response.ignored_fields) == [
        *("include", "reasoning.summary", "text.verbosity", "truncation")
    ]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("previous_response_id", "resp_1"),
        ("conversation", "conv_1"),
        ("background", True),
        ("prompt", {"id": "pmpt_1"}),
        ("messages", said("Hi")),
        ("draft", "other.gguf"),
        ("n", 2),
        ("max_output_tokens", 0),
        ("instructions", 7),
        ("input", None),
        ("input", 7),
        ("input", " "),
        ("input", ["Hi"]),
        ("input", [{"type": "item_reference", "id": "msg_1"}]),
        ("input", [{"type": "function_call_output", "output": "sleet"}]),
        ("input", said([{"type": "input_image", "image_url": "file:///picture.png"}])),
        ("input", said([{"type": "input_file", "file_url": "file:///notes.pdf"}])),
        ("input", "x " * 3000),
        ("tools", [{"type": "web_search"}]),
        ("tools", [{"type": "mcp", "server_label": "a", "server_url": "file:///tools"}]),
        ("tools", [{"type": "function", "name": "two words"}]),
        ("tools", TOOLS * 2),
        ("tool_choice", {"type": "function", "name": "now"}),
        ("text", {"format": {"type": "json_schema", "name": "a"}}),
        ("text", {"format": {"type": "json_schema", "schema": {"$ref": "a.json"}}}),
    ],
    ids=lambda value: f"{value!s:.30}",
)
def test_what_cannot_be_honoured_is_refused_by_name(agent, key, value):
    answer = agent.ask({"input": "Hi", "stream": True, key: value}, PATH)
    assert (answer.status, answer.error["param"]) == (400, key)
    assert key in answer.error["message"]


def test_a_failure_in_a_stream_is_raised_by_the_client(agent, failing):
    with pytest.raises(openai.APIError, match="Out of memory"):
        list(create(agent, stream=True))
    last = agent.ask({"input": "Hi", "stream": True}, PATH).events[-1]
    assert (last["type"], last["response"]["status"]) == ("response.failed", "failed")
