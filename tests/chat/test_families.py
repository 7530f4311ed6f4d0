"""The round trip: each real template writes calls, and the reader gets them back."""

import codecs
import json

import pytest

from specdec_cli._errors import BadInput
from specdec_cli.chat._template import render
from specdec_cli.chat.families._table import FAMILIES, family_of
from tests.chat.real_templates import (
    NOT_FOR_CHAT,
    QUESTION,
    WITHOUT_CALLS,
    Template,
    names,
    source,
)


def tool(name, **properties):
    described = {key: schema | {"description": key} for key, schema in properties.items()}
    parameters = {"type": "object", "properties": described, "required": list(properties)[:1]}
    function = {"name": name, "description": f"Runs {name}.", "parameters": parameters}
    return {"type": "function", "function": function}


TEXT = {"type": "string"}
BOAT = {"type": "object", "properties": {"name": TEXT, "crew": {"type": "integer"}}}
TOOLS = [
    tool(
        "log_tide",
        note=TEXT,
        code=TEXT,
        days={"type": "integer"},
        height={"type": "number"},
        spring={"type": "boolean"},
        ports={"type": "array", "items": TEXT},
        boat=BOAT,
    ),
    tool("now"),
]
ARGUMENTS = {
    "note": 'Señor O\'Neill said "go", {twice}:\n  <b>1 < 2</b> 🌊',
    "code": "0451",
    "days": -3,
    "height": 4.5,
    "spring": False,
    "ports": ["Oban", "12", "St. Ives, Cornwall"],
    "boat": {"name": "true", "crew": 7},
}
CHAT = [name for name in names() if name not in (*NOT_FOR_CHAT, "Qwen3-ASR")]  # For speech.


def read_back(template, thoughts, text):
    """The reader of the whole text, which must agree with one that gets a byte at a time."""
    whole, bytewise = template.reader(thoughts, TOOLS), template.reader(thoughts, TOOLS)
    whole.push(text)
    whole.finish()
    pieces = codecs.iterdecode((bytes([byte]) for byte in text.encode()), "utf-8")
    parts = [part for piece in pieces for part in bytewise.push(piece)] + bytewise.finish()
    assert "".join(part.text for part in parts if not part.id) == text
    assert (bytewise.content, bytewise.reasoning) == (whole.content, whole.reasoning)
    for call, again in zip(whole.tool_calls, bytewise.tool_calls, strict=True):
        own = [part for part in parts if part.id == again["id"]]
        assert [own[0].kind, own[-1].kind] == ["call", "call_end"]
        streamed = {"name": own[0].text, "arguments": "".join(part.text for part in own[1:])}
        assert streamed == call["function"] == again["function"]
    return whole, [part for part in parts if part.kind == "arguments"]


def calls_of(reader):
    functions = (call["function"] for call in reader.tool_calls)
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


@pytest.mark.parametrize("name", CHAT)
def test_the_calls_that_a_template_writes_are_read_back(name):
    template, calls = Template(name), [("log_tide", ARGUMENTS), ("now", {})]
    thoughts, text = template.answer(TOOLS, calls, reasoning_content="The table will know.")
    assert any("plain text" in notice for notice in template.notices) == (name in WITHOUT_CALLS)
    reader, pieces = read_back(template, thoughts, text)
    # Some templates give each call a turn of its own.
    assert calls_of(reader) == calls[: 1 + ("now" in text.replace("know", ""))]
    assert reader.content == ""
    assert reader.reasoning == ("The table will know." if "The table" in text else None)
    assert len(pieces) > len(ARGUMENTS["note"])  # The text came while it was written.
    assert not any("does not know" in notice for notice in template.notices)


@pytest.mark.parametrize("name", CHAT)
def test_words_before_a_call_stay_content(name):
    template, calls = Template(name), [("log_tide", {"note": "Oban"})]
    thoughts, text = template.answer(TOOLS, calls, content="Let me look.")
    reader, _ = read_back(template, thoughts, text)
    words = reader.content + (reader.reasoning or "")  # gpt-oss's template makes them a thought.
    assert words == ("Let me look." if "Let me" in text else "")
    assert calls_of(reader) == (calls if "Oban" in text else [])


@pytest.mark.parametrize("name", NOT_FOR_CHAT)
def test_a_template_that_is_not_for_chat_is_refused(name):
    with pytest.raises(BadInput, match="--raw"):
        Template(name).text([QUESTION], ())


def test_each_family_is_that_of_a_real_template():
    assert {family_of(source(name)) for name in CHAT} == set(FAMILIES)
    assert len(set(CHAT) - set(WITHOUT_CALLS)) >= 68


def test_the_call_that_r1_llama_writes_only_without_content_is_read_back():
    template = Template("deepseek-ai-DeepSeek-R1-Distill-Llama-8B")
    function = {"name": "log_tide", "arguments": json.dumps(ARGUMENTS)}
    calls = [{"type": "function", "function": function}] * 2
    turn = {"role": "assistant", "content": None, "tool_calls": calls}
    text = render(source(template.name), {"messages": [QUESTION, turn], "bos_token": ""})
    answer = text[text.index(">", text.index("Assistant")) + 1 : text.rindex("<")]
    reader, _ = read_back(template, None, answer)
    assert (calls_of(reader), reader.content) == ([("log_tide", ARGUMENTS)] * 2, "")


def test_gemma_4_takes_a_long_history_of_calls():
    call = {"id": "a", "type": "function", "function": {"name": "now", "arguments": "{}"}}
    calling = {"role": "assistant", "content": "", "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "a", "content": "Noon."}
    text = Template("google-gemma-4-31B-it").text([QUESTION, *[calling, result] * 400], TOOLS)
    assert text.count("call:now{}") == text.count("Noon.") == 400
