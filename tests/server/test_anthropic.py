"""Anthropic's Messages API, asked by the real client."""

from typing import Literal

import anthropic
import pydantic
import pytest

from tests.server.clients import check_types, prompt_of, said

PATH = "/v1/messages"
SCHEMA = {"type": "object"}
TOOLS = [{"name": "weather", "description": "Rain?", "input_schema": SCHEMA}]
ASKED = {"model": "any", "max_tokens": 200, "messages": said("Rain?")}
CONTENT = [
    ("thinking", "Two towns."),
    ("text", "Looking now."),
    ("tool_use", {"city": "Oslo"}),
    ("tool_use", {"city": "Köln"}),
]


def create(server, stream=False, **fields):
    if not stream:
        return server.anthropic.messages.create(**ASKED | fields)
    with server.anthropic.messages.stream(**ASKED | fields) as events:
        return events.get_final_message()


def content_of(message):
    return [
        (block.type, block.input if block.type == "tool_use" else getattr(block, block.type))
        for block in message.content
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_a_message_has_the_thought_the_words_and_the_calls(agent, generations, stream):
    message = create(agent, stream, tools=TOOLS)
    assert (content_of(message), message.stop_reason) == (CONTENT, "tool_use")
    assert message.content[0].signature and message.content[2].id != message.content[3].id
    usage = message.usage
    assert usage.input_tokens + usage.cache_read_input_tokens == len(generations[0].prompt)
    assert (usage.output_tokens, usage.output_tokens_details.thinking_tokens) == (12, 3)


def test_replies_and_events_have_the_clients_types_and_order(agent):
    events = list(agent.anthropic.messages.create(**ASKED, tools=TOOLS, stream=True))
    [model] = agent.anthropic.models.list()
    check_types(create(agent, tools=TOOLS), model, *events)
    block = ["content_block_start", "content_block_stop"]
    kinds = [event.type for event in events if event.type != "content_block_delta"]
    assert kinds == ["message_start", *block * 4, "message_delta", "message_stop"]


def test_a_history_gives_the_prompt_that_the_chat_api_gives(agent, generations):
    content = create(agent, tools=TOOLS).content
    text = {"type": "text", "text": "sleet", "cache_control": {"type": "ephemeral"}}
    results = [
        {"type": "tool_result", "tool_use_id": content[2].id, "content": [text]},
        {"type": "tool_result", "tool_use_id": content[3].id, "content": "gone", "is_error": True},
        {"type": "text", "text": "Well?"},
    ]
    history = [*said("Rain?"), {"role": "assistant", "content": content}, *said(results)]
    fields = {"messages": history, "tools": TOOLS, "system": [text | {"text": "Be brief."}]}
    assert "ignored_fields" not in create(agent, **fields).to_dict()

    function = {"name": "weather", "description": "Rain?", "parameters": SCHEMA}
    tools = [{"type": "function", "function": function}]
    message = agent.chat("Rain?", tools=tools).choices[0].message
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": text}
        for call, text in zip(message.tool_calls, ("sleet", "Error: gone"), strict=True)
    ]
    system = {"role": "system", "content": "Be brief."}
    agent.chat([system, *said("Rain?"), message, *results, *said("Well?")], tools=tools)
    assert prompt_of(generations[1]) == prompt_of(generations[3])
    assert "Error: gone" in prompt_of(generations[1])
    counted = agent.anthropic.messages.count_tokens(model="any", **fields)
    assert (counted.input_tokens, len(generations)) == (len(generations[1].prompt), 4)


def test_a_prompt_beyond_the_context_is_counted_but_not_answered(agent):
    long = said("x" * 4090)
    assert agent.anthropic.messages.count_tokens(model="any", messages=long).input_tokens > 4096
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        create(agent, messages=long)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({}, ("end_turn", None)),
        ({"max_tokens": 6}, ("max_tokens", None)),
        ({"stop_sequences": ["towns", " now"]}, ("stop_sequence", " now")),
    ],
)
def test_the_stop_reason_is_given(agent, stream, fields, ending):
    message = create(agent, stream, **fields)
    assert (message.stop_reason, message.stop_sequence) == ending
    assert message.content[1].text.startswith("Looking")


def test_a_call_that_is_cut_off_is_not_passed_off_as_one(agent):
    message = create(agent, tools=TOOLS, max_tokens=9)
    assert message.stop_reason == "max_tokens"
    assert "tool_use" not in dict(content_of(message))


def test_the_choice_of_tool_is_honoured(agent):
    one = {"type": "auto", "disable_parallel_tool_use": True}
    assert content_of(create(agent, tools=TOOLS, tool_choice=one)) == CONTENT[:3]
    tools = [*TOOLS, {"name": "now", "input_schema": SCHEMA | {"properties": {}}}]
    named = create(agent, tools=tools, tool_choice={"type": "tool", "name": "now"})
    assert named.content[-1].name == "now"
    assert create(agent, tools=TOOLS, tool_choice={"type": "none"}).stop_reason == "end_turn"


def test_thoughts_are_limited_hidden_or_turned_off(agent, generations):
    limited = create(agent, thinking={"type": "enabled", "budget_tokens": 1}, max_tokens=30)
    assert content_of(limited)[0] == ("thinking", "Two")
    hidden = create(agent, thinking={"type": "adaptive", "display": "omitted"})
    assert [block.type for block in hidden.content] == ["text"]
    create(agent, thinking={"type": "disabled"})
    assert prompt_of(generations[-1]).endswith("</think>\n\n")


def test_the_client_parses_an_answer_into_its_model(agent):
    class Sky(pydantic.BaseModel):
        colour: Literal["blue", "green"]

    fields = ASKED | {"thinking": {"type": "disabled"}}
    assert agent.anthropic.messages.parse(**fields, output_format=Sky).parsed_output.colour


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("max_tokens", 0),
        ("max_tokens", None),
        ("temperature", -1),
        ("stop_sequences", [7]),
        ("stop_sequences", ["x" * 1025]),
        ("system", 7),
        ("thinking", {"type": "enabled", "budget_tokens": -5}),
        ("mcp_servers", [{"type": "url", "url": "file:///tools", "name": "a"}]),
        ("container", "container_1"),
        ("target", "other.gguf"),
        ("messages", None),
        ("messages", [{"role": "tool", "content": "Hi"}]),
        ("messages", said([{"type": "image", "source": {"type": "url", "url": "file:///a.png"}}])),
        ("messages", said([{"type": "document", "source": {"type": "file", "file_id": "1"}}])),
        ("messages", said([{"type": "tool_use", "id": "1", "name": "now", "input": {}}])),
        ("messages", said([{"type": "tool_result", "tool_use_id": "1", "content": [{}]}])),
        ("tools", [{"type": "web_search_20250305", "name": "web_search"}]),
        ("tools", [{"name": "now", "input_schema": "schema.json"}]),
        ("tool_choice", {"type": "any"}),
        ("output_config", {"format": {"type": "json_schema", "schema": {"$ref": "a.json"}}}),
    ],
    ids=lambda value: f"{value!s:.30}",
)
def test_what_cannot_be_honoured_is_refused_by_name(agent, key, value):
    answer = agent.ask(ASKED | {"stream": True, key: value}, PATH)
    assert (answer.status, answer.json["type"]) == (400, "error")
    assert answer.json["error"]["type"] == "invalid_request_error"
    assert key in answer.json["error"]["message"]


def test_other_errors_have_anthropics_shape_too(agent, failing):
    with pytest.raises(anthropic.NotFoundError) as missing:
        agent.anthropic.messages.batches.list()
    with pytest.raises(anthropic.InternalServerError) as whole:
        create(agent)
    with pytest.raises(anthropic.APIStatusError, match="Out of memory") as streamed:
        create(agent, stream=True)
    kinds = [each.value.body["error"]["type"] for each in (missing, whole, streamed)]
    assert kinds == ["not_found_error", "api_error", "api_error"]
