import json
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


def read(text, *arguments, **options):
    """The reader, once it has given the same for the whole text as for single characters."""
    results = []
    for pieces in ([text], text):
        reader = AnswerReader(*arguments, **options)
        parts = [part for piece in pieces for part in reader.push(piece)] + reader.finish()
        assert "".join(part.text for part in parts if not part.id) == text
        assert "".join(part.text for part in parts if part.kind == "content") == reader.content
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
WORDS += ["<tool_call>", "</tool_call>", *(text for _, text in CALLS)]


@given(
    st.lists(st.sampled_from(WORDS), max_size=8).map("".join),
    st.sampled_from([None, OPENED, HARMONY, COHERE]),
    st.sampled_from(list(dict(CALLS))),
)
def test_any_text_is_read_alike_however_it_is_cut(text, form, call_form):
    assert read(text, form, TOOLS, call_form).message()["role"] == "assistant"
