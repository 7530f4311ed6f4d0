"""Thoughts and calls of tools under a constraint, read back as a client gets them."""

import json
from dataclasses import replace

import jsonschema
import pytest

from specdec_cli._errors import BadInput
from specdec_cli.chat._answer import AnswerReader
from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.families import _table as forms
from specdec_cli.config._settings import Request
from specdec_cli.engine.assembly._constraints import check_constraint, is_complete

THINK = ThoughtMarkers("<think>", "</think>")
HARMONY = forms.HARMONY.thoughts
TAGS = ("<think>", "</think>", "<tool_call>", "</tool_call>")
CHANNELS = ("<|channel|>", "<|message|>", "<|end|>", "<|start|>")
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
PLACE = {"properties": {"city": {"type": "string", "maxLength": 9}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": PLACE}},
    {"type": "function", "function": {"name": "weather_now"}},
]
NAMED = {"type": "function", "function": {"name": "weather"}}


@pytest.mark.parametrize("kind", ["control", "user_defined", "spelt out"])
def test_the_thought_is_free_and_the_content_is_not(enforced, kind):
    tokens = {} if kind == "spelt out" else {kind: TAGS}
    answer = enforced(THINK, json_schema=SCHEMA, **tokens)
    assert answer.accepts('<think>Say {"b": 1}? No.\n</think>\n\n{"a": "x"}')
    assert answer.accepts('<think></think>{"a": "x"}')
    assert answer.accepts('{"a": "x"}')
    assert not answer.begins("<think>Hm.</think>Sure")
    assert not answer.begins("Sure")
    assert not answer.accepts("<think>Hm.")
    assert not answer.accepts("<think>Hm.</think>")


def test_no_token_slips_through_with_the_end_of_the_marker(enforced):
    answer = enforced(THINK, json_schema={"type": "integer"})
    tokens, overshooting = answer.vocabulary.encode, answer.vocabulary.ids[b">{"]
    assert overshooting in answer.allowed(tokens("<think>a"))
    assert overshooting not in answer.allowed(tokens("<think>a</think"))


def test_a_guess_that_closed_the_thought_is_taken_back(enforced):
    answer = enforced(THINK, user_defined=TAGS, json_schema=SCHEMA)
    tokens = answer.vocabulary.encode
    for thought in ("<think>Hm", "<think>Hm" + ", hm" * 40, "<think>"):
        assert len(answer.allowed(tokens(thought + '</think>{"a'))) < 4
        assert len(answer.allowed(tokens(thought + ' think{"a'))) > 250


def test_a_thought_that_the_prompt_opened_must_be_closed(enforced):
    answer = enforced(replace(THINK, opened=True), user_defined=TAGS, json_schema=SCHEMA)
    assert answer.accepts('Hm.</think>\n{"a": ""}')
    assert not answer.accepts('{"a": ""}')


@pytest.mark.parametrize("values", [{"reasoning": "off"}, {"raw": True}])
def test_no_thought_is_opened_where_none_is_wanted(enforced, values):
    answer = enforced(THINK, user_defined=TAGS, json_schema=SCHEMA, **values)
    assert answer.accepts('{"a": ""}') and not answer.begins("<think>")


def test_a_grammar_that_names_the_marker_describes_the_thought_too(enforced):
    grammar = 'root ::= <think> !</think>{1,2} </think> "yes"'
    check_constraint(Request(grammar=grammar))
    answer = enforced(THINK, user_defined=TAGS, grammar=grammar)
    assert answer.accepts("<think>hm</think>yes") and not answer.begins("<think>hmm")


def test_harmony_gets_its_headers_and_no_marker_inside_a_string(enforced):
    answer = enforced(HARMONY, user_defined=CHANNELS, json_schema=SCHEMA)
    content = HARMONY.before_content + '{"a": "x"}'
    assert answer.accepts(content)
    assert answer.accepts(f"{HARMONY.open}Hm.{HARMONY.close}{content}")
    assert not answer.begins("{") and not answer.begins(f"{HARMONY.open}Hm.<|end|>Sure")
    thinking = answer.allowed(answer.vocabulary.encode(HARMONY.open))
    assert [tag for tag in CHANNELS if answer.vocabulary.ids[tag.encode()] in thinking] == [
        "<|end|>"
    ]
    inside = answer.allowed(answer.vocabulary.encode(content[:-2]))
    assert ord("y") in inside and answer.vocabulary.ids[b"<|end|>"] not in inside


@pytest.mark.parametrize(
    ("form", "markers"),
    [
        *((form, None) for form in (forms.HERMES, forms.LLAMA, forms.MISTRAL, forms.GEMMA)),
        (forms.QWEN_CODER, THINK),
        (forms.HARMONY, HARMONY),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
@pytest.mark.parametrize("choice", ["required", NAMED], ids=["required", "named"])
def test_a_demanded_call_is_made_and_read_in_every_family(enforced, form, markers, choice):
    answer = enforced(
        markers,
        form,
        control=("[TOOL_CALLS]", "[ARGS]", "<|tool_call>", "<tool_call|>"),
        user_defined=TAGS + CHANNELS,
        tools=TOOLS,
        tool_choice=choice,
    )
    thought, names = markers and f"{markers.open}Hm.{markers.close}", []
    for seed in range(12):
        reader = AnswerReader(markers, TOOLS, form)
        reader.push(answer.random_answer(seed, thought or ""))
        reader.finish()
        assert reader.content == "" and reader.tool_calls
        for call in (call["function"] for call in reader.tool_calls):
            names.append(call["name"])
            wanted = PLACE if call["name"] == "weather" else {"const": {}}
            jsonschema.validate(json.loads(call["arguments"]), wanted)
    if choice == NAMED:
        assert names == ["weather"] * 12
    else:
        assert set(names) == {"weather", "weather_now"}
        assert (len(names) > 12) == (form.calls[0].between is not None)


@pytest.mark.parametrize(
    ("choice", "content", "call"),
    [("auto", True, True), ("none", True, False), ("required", False, True)],
)
@pytest.mark.parametrize("form", [forms.HERMES, forms.LLAMA], ids=["tags", "bare"])
def test_a_schema_beside_tools(enforced, form, choice, content, call):
    schema = {"properties": {"name": {"type": "string"}}, "required": ["name"], "type": "object"}
    answer = enforced(None, form, json_schema=schema, tools=TOOLS, tool_choice=choice)
    assert answer.accepts('{"name": "weather"}') == answer.accepts('{"name": "x"}') == content
    assert answer.accepts(form.calls[0].write([("weather", {"city": "Oslo"})])) == call


def test_tools_alone_constrain_nothing(enforced):
    odd = {"type": "function", "function": {"name": "f", "parameters": {"not": {}}}}
    assert enforced(tools=[odd]).matcher is None
    with pytest.raises(BadInput, match="not among the tools"):
        check_constraint(Request(tools=[odd], tool_choice=NAMED))


@pytest.mark.parametrize("reason", ["length", "context", "stop", None])
def test_an_answer_that_was_cut_off_is_not_complete(reason):
    for values in ({"json_schema": {}}, {"grammar": "x"}, {"tool_choice": "required"}):
        assert is_complete(Request(**values), "eos")
        assert not is_complete(Request(**values), reason)
    assert is_complete(Request(), reason)
