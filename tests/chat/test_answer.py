import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli.chat._answer import AnswerReader
from specdec_cli.chat.families import _table as families
from specdec_cli.chat.families._table import COMMON_THOUGHTS, thoughts_of

THINK = thoughts_of("<think>")
OPENED = replace(THINK, opened=True)
COHERE = thoughts_of("<|START_THINKING|>")
HARMONY = families.HARMONY.thoughts
PROPERTIES = {"port": {"type": "string"}, "days": {"type": "integer"}}
TOOLS = [{"function": {"name": "tide", "parameters": {"properties": PROPERTIES}}}]
ARGUMENTS = '{"port": "7", "days": 2}'
ANALYSIS = "<|channel|>analysis<|message|>Hmm<|end|><|start|>assistant"


def read(text, *arguments, cut_off=False, **options):
    """The reader, once it has given the same for the whole text as for single characters."""
    results = []
    for pieces in ([text], text):
        reader = AnswerReader(*arguments, **options)
        parts = [part for piece in pieces for part in reader.push(piece)] + reader.finish(
            cut_off=cut_off
        )
        assert "".join(part.text for part in parts if not part.id) == text
        assert "".join(part.text for part in parts if part.kind == "content") == reader.content
        events = "".join(part.kind[-1] for part in parts if part.kind != "marker")
        # caLl, argumentS, and then call_enD or call_brokeN, with no contenT or reasoninG inside.
        assert re.fullmatch("([tg]|ls*[dn])*", events) and events.count("d") == len(
            reader.tool_calls
        )
        functions = [call["function"] for call in reader.tool_calls]
        results.append((reader.reasoning, reader.content, functions))
    assert results[0] == results[1]
    return reader


@pytest.mark.parametrize(
    ("form", "text", "reasoning", "content"),
    [
        (None, "Four\n", None, "Four\n"),
        (None, " Sure thing", None, "Sure thing"),
        (None, "    pass", None, "    pass"),
        (None, "<thin", None, "<thin"),
        (None, "[THINK]Hmm[/THINK]Four", "Hmm", "Four"),
        (THINK, "\n<think>\nOne\n\ntwo\n</think>\n\nFour", "One\n\ntwo", "Four"),
        (THINK, "<think>\n\n</think>\n\nFour", None, "Four"),
        (THINK, "<think>Cut off </th", "Cut off </th", ""),
        (THINK, "Write <think>a</think>.", None, "Write <think>a</think>."),
        (THINK, "</think>\n\nFour", None, "Four"),
        (OPENED, "Hmm</think>Four", "Hmm", "Four"),
        (OPENED, "Hmm</think>It is </think>.", "Hmm", "It is </think>."),
        (None, "<|channel>thought\nHmm\n<channel|>Four", "Hmm", "Four"),
        (HARMONY, "<|channel|>final<|message|>Four", None, "Four"),
        (HARMONY, ANALYSIS + "<|channel|>final <|constrain|>json<|message|>{}", "Hmm", "{}"),
        (HARMONY, ANALYSIS + "<|chan", "Hmm", ""),
        (HARMONY, "today", None, "today"),
        (COHERE, "<|START_RESPONSE|>Four<|END_RESPONSE|>", None, "Four"),
    ],
)
def test_content_is_told_from_reasoning(form, text, reasoning, content):
    reader = read(text, form)
    assert (reader.reasoning, reader.content) == (reasoning, content)


def test_content_is_released_as_soon_as_it_cannot_be_a_marker():
    reader = AnswerReader(THINK, TOOLS)
    released = ["".join(part.text for part in reader.push(text)) for text in ("A", " <to", "y")]
    assert released == ["A", "", " <toy"]


@pytest.mark.parametrize(
    ("begun", "text", "content", "message"),
    [
        ("It is", " four", " four", {"content": "It is four"}),
        (
            "<think>Two and",
            " two</think>4",
            "4",
            {"content": "4", "reasoning_content": "Two and two"},
        ),
        ("[", "1]", "1]", {"content": "[1]"}),
    ],
)
def test_a_continued_turn_is_whole_in_the_history(begun, text, content, message):
    reader = read(text, THINK, begun=begun)
    assert (reader.content, reader.message()) == (content, {"role": "assistant", **message})


CALLS = [
    (families.HERMES, f'<tool_call>\n{{"name": "tide", "arguments": {ARGUMENTS}}}\n</tool_call>'),
    (
        families.QWEN_CODER,
        "<tool_call>\n<function=tide>\n<parameter=port>\n7\n</parameter>\n"
        "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
    ),
    (
        families.GLM,
        "<tool_call>tide\n<arg_key>port</arg_key><arg_value>7</arg_value>"
        "<arg_key>days</arg_key>\n<arg_value>2</arg_value></tool_call>",
    ),
    (families.LLAMA, f'{{"name": "tide", "parameters": {ARGUMENTS}}}'),
    (families.LLAMA, f'<|python_tag|>{{"name": "tide", "parameters": {ARGUMENTS}}}'),
    (families.MISTRAL, f"[TOOL_CALLS]tide[ARGS]{ARGUMENTS}"),
    (families.MISTRAL, f'[TOOL_CALLS][{{"name": "tide", "arguments": {ARGUMENTS}}}]'),
    (families.GEMMA, '<|tool_call>call:tide{port:<|"|>7<|"|>,days:2}<tool_call|>'),
    (families.HARMONY, f" to=functions.tide<|channel|>commentary json<|message|>{ARGUMENTS}"),
]
FORCED = [(form, form.calls[0].write([("tide", json.loads(ARGUMENTS))])) for form in dict(CALLS)]


@pytest.mark.parametrize(("form", "text"), CALLS + FORCED)
def test_a_call_comes_back_in_openais_shape(form, text):
    thought = ANALYSIS if form == families.HARMONY else "<think>Hmm</think>\n\n"
    reader = read(thought + text, HARMONY if form == families.HARMONY else THINK, TOOLS, form)
    [call] = reader.tool_calls
    assert call["type"] == "function" and call["id"]
    assert call["function"] == {"name": "tide", "arguments": ARGUMENTS}
    assert (reader.reasoning, reader.content) == ("Hmm", "")


@pytest.mark.parametrize(("form", "text"), CALLS[:-1])
def test_a_call_stays_content_without_tools_or_when_cut_off(form, text):
    assert read(text, None, (), form).content == text
    cut = text[: text.index("days")]
    reader = read(cut, None, TOOLS, form)
    assert (reader.content, reader.tool_calls) == (cut, [])


def test_words_and_several_calls_are_all_kept():
    call = CALLS[0][1]
    reader = read(f"Let me look.\n\n{call}\n{call}\n", None, TOOLS)
    assert reader.content == "Let me look."
    assert len({call["id"] for call in reader.tool_calls}) == 2


def test_an_argument_may_hold_the_closing_tag():
    call = {"name": "tide", "arguments": {"port": "</tool_call>"}}
    [found] = read(f"<tool_call>{json.dumps(call)}</tool_call>", None, TOOLS).tool_calls
    assert json.loads(found["function"]["arguments"]) == call["arguments"]


def test_json_that_names_no_tool_is_an_answer():
    text = '{"name": "Ada", "parameters": {}}'
    assert read(text, None, TOOLS, families.LLAMA).content == text


WORDS = [" ", "\n", "a", "{", "}", "<", "to=functions.tide", "<|message|>", "<|channel|>"]
WORDS += [
    marker for form in COMMON_THOUGHTS for marker in (form.open, form.close, form.after_content)
]
WORDS += [
    "```",
    "<function=",
    '"',
    "<|end|>",
    "<tool_call>",
    "</tool_call>",
    *(text for _, text in CALLS),
]


@given(
    st.lists(st.sampled_from(WORDS), max_size=8).map("".join),
    st.sampled_from([None, OPENED, HARMONY, COHERE]),
    st.sampled_from(list(dict(CALLS))),
)
def test_any_text_is_read_alike_however_it_is_cut(text, form, call_form):
    assert read(text, form, TOOLS, call_form).message()["role"] == "assistant"


@pytest.mark.parametrize("family", families.FAMILIES, ids=lambda family: family.name)
def test_a_call_that_a_limit_cuts_off_anywhere_is_whole_or_none(family):
    arguments = {"port": "Oban", "days": 12}
    text = family.calls[0].write([("tide", arguments)])
    for size in range(1, len(text) + 1):
        reader = AnswerReader(family.thoughts, TOOLS, family)
        reader.push(text[:size])
        reader.finish(cut_off=True)
        assert calls_of(reader) in ([], [("tide", arguments)])
        assert reader.tool_calls or "Oban" not in text[:size] or "Oban" in reader.content
    assert reader.tool_calls


def calls_of(reader):
    functions = (call["function"] for call in reader.tool_calls)
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


TIDE = ("tide", json.loads(ARGUMENTS))
BARE = f'{{"name": "tide", "arguments": {ARGUMENTS}}}'
TAGGED, XML = CALLS[0][1], CALLS[1][1]
UNOPENED = XML.removeprefix("<tool_call>\n")
HERMES, CODER, MISTRAL = families.HERMES, families.QWEN_CODER, families.MISTRAL


@pytest.mark.parametrize(
    ("family", "text", "count", "content"),
    [
        (HERMES, BARE, 1, ""),
        (HERMES, f"\n[{BARE}, {BARE}]\n", 2, ""),
        (HERMES, f"{BARE}\n{BARE}", 2, ""),
        (HERMES, f'{{"parameters": {ARGUMENTS}, "type": "function", "name": "tide"}}', 1, ""),
        (HERMES, f"```json\n{BARE}\n```", 1, ""),
        (HERMES, f"<think>Hm.</think>\n```\n{BARE}\n```\n", 1, ""),
        (HERMES, f"```xml\n{TAGGED}\n```", 1, ""),
        (HERMES, f"<tools>\n{BARE}\n</tools>", 1, ""),
        (HERMES, f"Wait.\n{BARE}\n</tool_call>", 1, "Wait."),
        (HERMES, f"<tool_call>\n{BARE}", 1, ""),
        (HERMES, f"<think>I need it.\n{TAGGED}\n{TAGGED}\n", 2, ""),
        (HERMES, "<tool_call>{'name': 'tide', 'arguments': {'port': '7', 'days': 2,}}", 1, ""),
        (HERMES, f'<tool_call>{{"name": "tide", "arguments": {json.dumps(ARGUMENTS)}}}', 1, ""),
        (HERMES, f"One.\n{TAGGED}\nTwo.\n{TAGGED} Three.", 2, "One.\nTwo. Three."),
        (CODER, UNOPENED, 1, ""),
        (CODER, "Wait.\n\n" + UNOPENED.removesuffix("</tool_call>"), 1, "Wait."),
        (CODER, f"<think>I need it.\n{XML}", 1, ""),
        (CODER, f"<think>I need it.\n{UNOPENED}", 1, ""),
        (CODER, BARE, 1, ""),
        (MISTRAL, f"[TOOL_CALLS]tide[ARGS]{ARGUMENTS}\nOne moment.", 1, "One moment."),
        (MISTRAL, f"[THINK]I need it.[TOOL_CALLS]tide[ARGS]{ARGUMENTS}", 1, ""),
        (MISTRAL, f"[TOOL_CALLS][{BARE}] One moment.", 1, "One moment."),
        (MISTRAL, f"tide[ARGS]{ARGUMENTS}", 1, ""),
        (MISTRAL, TAGGED, 1, ""),
        (families.LLAMA, '[tide(port="7", days=2)]', 1, ""),
        (families.LLAMA, f"{BARE}; {BARE}", 2, ""),
        (
            families.GLM,
            "<tool_call>tide<arg_key>port</arg_key><arg_value>7</arg_value>"
            "<arg_key>days</arg_key><arg_value>2</arg_value>",
            1,
            "",
        ),
        (
            families.MINIMAX_M2,
            '<invoke name="tide"><parameter name="port">7</parameter>'
            '<parameter name="days">2</parameter></invoke></minimax:tool_call>',
            1,
            "",
        ),
    ],
    ids=lambda each: "",
)
def test_a_call_in_the_wrong_form_or_place_is_a_call(family, text, count, content):
    reader = read(text, None, TOOLS, family)
    assert (calls_of(reader), reader.content) == ([TIDE] * count, content)
    assert reader.reasoning in (None, "Hm.", "I need it.")


@pytest.mark.parametrize(
    "text",
    [
        BARE.replace("tide", "ferry"),
        f"[{BARE}, {BARE.replace('tide', 'ferry')}]",
        '{"name": "tide"}',
        '{"name": "tide", "arguments": {}, "why": "a test"}',
        f"{BARE} is how to ask.",
        f"Ask like this:\n{BARE}",
        f"Ask like this:\n```json\n{BARE}\n```",
        f"```json\n{BARE}\n```\nThat is how to ask.",
        f"Ask like this:\n```\n{UNOPENED}\n```",
        "Write `<function=tide></function>` to ask.",
        UNOPENED.replace("tide", "ferry"),
        "The <tool_call> tag opens a call.",
        '<tool_call>{"name": "tide", "arguments": {"port": }}</tool_call> Oops.',
        '<tool_call>{"name": "tide", "arguments": {"days": NaN}}</tool_call>',
        '<tool_call>{"name": "tide", "arguments": {"days": 1e999}}</tool_call>',
        '<tool_call>{"name": "tide", "arguments": {"port": "\\ud83c"}}</tool_call>',
        '<tool_call>{"name": "tide", "arguments": {"port": ' + "[" * 2000,
        f"<tool_call>\n<function=tide>\n<parameter=port>\nAs in {TAGGED} or",
    ],
    ids=lambda each: "",
)
def test_what_could_mean_something_else_stays_content(text):
    reader = read(text, None, TOOLS, CODER)
    assert (reader.content, reader.tool_calls) == (text, [])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"<think>I could send {TAGGED}\n</think>At six.", {}),
        (f"<think>I could send {TAGGED} or not", {}),
        (f"<think>I could send {TAGGED.replace('tide', 'ferry')}", {}),
        (f"<think>I could send {TAGGED}", {"cut_off": True}),
        ('<think>Or <tool_call>{"name": "tide", "arguments": {"port": "</think>At six.', {}),
    ],
    ids=lambda each: "",
)
def test_a_call_that_is_only_thought_of_is_none(text, options):
    reader = read(text, THINK, TOOLS, **options)
    thought, _, content = text.removeprefix("<think>").partition("</think>")
    assert (reader.reasoning, reader.content, reader.tool_calls) == (thought.strip(), content, [])


def test_content_under_a_schema_is_never_taken_for_a_call():
    assert read(BARE, None, TOOLS, lenient=False).content == BARE


def test_a_marked_call_of_an_unknown_tool_reaches_the_client():
    assert calls_of(read(TAGGED.replace("tide", "ferry"), None, TOOLS)) == [("ferry", TIDE[1])]


def test_only_the_first_call_is_given_if_one_is_wanted():
    reader = read(f"{TAGGED}\n{TAGGED.replace('7', '8')}", None, TOOLS, one_call=True)
    assert (calls_of(reader), reader.content) == ([TIDE], "")


def test_the_name_and_the_arguments_come_while_the_call_is_written():
    reader = AnswerReader(None, TOOLS, CODER)
    pieces = ["<tool_call>\n<function=tide>\n<parameter=port>\nOb", 'an "', "\n</parameter>\n"]
    parts = [[(part.kind, part.text) for part in reader.push(text)] for text in pieces]
    opening = [("call", "tide"), *(("arguments", text) for text in ('{"port": ', '"', "Ob"))]
    assert parts == [opening, [("arguments", 'an \\"')], []]
    assert [part.kind for part in reader.finish(cut_off=True) if part.id][-1] == "call_broken"


@pytest.mark.parametrize(
    ("text", "content", "stopped_at"),
    [
        ("<think>I end with DONE.</think>\n\nSix. DONE More.", "Six. ", "DONE"),
        ("<think>Hm.\n\n</think>\n\nSix.\n\nMore. DONE", "Six.", "\n\n"),
        ("Six. DON", "Six. DON", None),
        (f"DO{TAGGED.replace('7', 'DONE')}\n\n{TAGGED}NE", "DONE", None),
        (f"Six. DONE {TAGGED}", "Six. ", "DONE"),
    ],
    ids=range(5),
)
def test_stop_texts_apply_to_the_content_alone(text, content, stopped_at):
    reader = read(text, THINK, TOOLS, stops=["DONE", "\n\n"])
    assert (reader.content, reader.stopped_at) == (content, stopped_at)
    assert len(reader.tool_calls) == (0 if stopped_at else text.count("<tool_call>"))


TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
DEFINED = {"$defs": {"Id": TEXT, "Also": {"$ref": "#/$defs/Id"}, "Loop": {"$ref": "#/$defs/Loop"}}}
DEFINED["$defs"]["Wide"] = {"anyOf": [{"$ref": "#/$defs/Wide"}] * 10_000}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"$ref": "#/$defs/Also"}, "4711", "4711"),
        ({"allOf": [{"$ref": "#/$defs/Id"}], "description": "Id"}, "true", "true"),
        ({"anyOf": [{"$ref": "#/$defs/Id"}, {"type": "null"}]}, "4711", "4711"),
        ({"anyOf": [{"$ref": "#/$defs/Id"}, {"type": "null"}]}, "None", None),
        ({"$ref": "#/$defs/Loop"}, "4711", 4711),
        ({"$ref": "#/$defs/Wide"}, "4711", 4711),
        ({"const": "7"}, "7", "7"),
        ({"enum": ["a", 7]}, "7", 7),
        ({"maxLength": 9}, "7", "7"),
        ({"type": ["string", "integer"]}, "7", "7"),
        ({"type": ["string", "array"]}, '["a"]', ["a"]),
        (TEXT, "null", "null"),
        (TEXT, "", ""),
        (TEXT, '"quoted"', '"quoted"'),
        (TEXT, "\n  indented\n", "\n  indented\n"),
        (TEXT, "['a']", "['a']"),
        (TEXT, "a </parameter> b", "a </parameter> b"),
        (WHOLE, "seven", "seven"),
        ({"type": "boolean"}, "False", False),
        ({"type": "array"}, "['a', \"it's\", (1, None)]", ["a", "it's", [1, None]]),
        ({"type": "array"}, "", []),
        ({"type": "object"}, "{'a': True, 'b': 'x\\n\\xe9'}", {"a": True, "b": "x\né"}),
        ({}, "(1)", "(1)"),
        ({"type": 7, "anyOf": "odd", "$ref": []}, "[1]", [1]),
    ],
    ids=lambda each: "",
)
def test_an_unquoted_value_has_the_type_that_the_schema_asks_for(schema, text, value):
    listed = {"properties": {"a": schema}}
    call = CODER.calls[0].write([("f", {"a": text})])
    for parameters in (listed, {"allOf": [listed]}, {"additionalProperties": schema}):
        tools = [{"function": {"name": "f", "parameters": parameters | DEFINED}}]
        assert calls_of(read(call, None, tools, CODER)) == [("f", {"a": value})]


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(JSON_VALUES, st.sampled_from([repr, json.dumps, lambda value: json.dumps(value, indent=1)]))
def test_values_are_read_as_python_and_json_write_them(value, write):
    text = f'<tool_call>{{"name": "tide", "arguments": {write({"a": value})}}}</tool_call>'
    [call] = read(text, None, TOOLS).tool_calls
    assert call["function"]["arguments"] == json.dumps({"a": value}, ensure_ascii=False)
