"""A forced call has its family's own form, fits its tool's schema, and is read back whole."""

import json
import re
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
from jsonschema import Draft202012Validator

from specdec_cli._errors import BadInput
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.chat._answer import AnswerReader
from specdec_cli.chat.families import _table as families
from specdec_cli.chat.families._table import FAMILIES, family_of
from specdec_cli.config._settings import Request
from specdec_cli.engine.assembly._constraints import check_constraint, matcher_for
from tests.chat.real_templates import NOT_FOR_CHAT, Template, names, source
from tests.support.llama_cpp_source import llama_cpp_source

TEXT = {"type": "string"}
BERTH = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
PARAMETERS = {
    "type": "object",
    "properties": {
        "note": TEXT | {"maxLength": 6},
        "code": {"$ref": "#/$defs/Code"},
        "days": {"type": "integer", "minimum": 1, "maximum": 30},
        "tide": {"enum": ["high", "12", 3, None]},
        "skipper": {"anyOf": [TEXT | {"minLength": 5, "maxLength": 7}, {"type": "null"}]},
        "ports": {"type": "array", "items": TEXT | {"maxLength": 3}, "maxItems": 2},
        "berth": {"$ref": "#/$defs/Berth"},
        "berths": {"type": "array", "items": {"$ref": "#/$defs/Berth"}, "maxItems": 2},
        "due": TEXT | {"format": "date"},
        "host": TEXT | {"format": "ipv4"},
    },
    "required": ["code", "berth"],
    "$defs": {"Code": TEXT | {"pattern": r"^\d{3}$"}, "Berth": BERTH},
}
_MARKER = re.compile(
    r"<\|[^<>]+>|<[\w]+\|>|\[[A-Z_]{4,}\]|</?\w*(?:tool_call|arg_)\w*>|\]<\]\w+\[>\["
)


def tools(**parameters):
    functions = ({"name": name, "parameters": schema} for name, schema in parameters.items())
    return [{"type": "function", "function": function} for function in functions]


def forcing(enforced, family, offered, *, special=True, **values):
    """With the family's markers as special tokens, or else spelled out."""
    example = " ".join(form.write([("f", {"a": "b"})]) for form in family.calls)
    control = dict.fromkeys(_MARKER.findall(example)) if special else ()
    return enforced(None, family, control, tools=offered, tool_choice="required", **values)


def read(family, offered, text):
    reader = AnswerReader(family.thoughts, offered, family, lenient=False)
    reader.push(text)
    reader.finish()
    assert reader.content == "" and reader.tool_calls, text
    functions = (call["function"] for call in reader.tool_calls)
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_whatever_is_forced_fits_its_schema(enforced, family):
    schemas = {"moor": PARAMETERS, "moor_now": {"properties": {}, "additionalProperties": False}}
    offered, called = tools(**schemas), set()
    for special in (True, False):
        answer = forcing(enforced, family, offered, special=special, parallel_tool_calls=special)
        texts = [answer.random_answer(seed + 4 * special) for seed in range(4)]
        assert family.calls[0].opening.startswith("<tool_call>") or "<tool_call>\n{" not in texts[0]
        for name, arguments in chain(*(read(family, offered, text) for text in texts)):
            checker = Draft202012Validator.FORMAT_CHECKER
            Draft202012Validator(schemas[name], format_checker=checker).validate(arguments)
            called.add(name)
    assert called == set(schemas)


@pytest.mark.parametrize(
    "family", [each for each in FAMILIES if each.thoughts], ids=lambda each: each.name
)
def test_a_forced_call_may_follow_the_thought_of_its_family(enforced, family):
    offered, thoughts = tools(now={"properties": {}}), family.thoughts
    control = dict.fromkeys(
        _MARKER.findall(thoughts.open + thoughts.close + thoughts.before_content)
    )
    answer = enforced(
        thoughts, family, control, tools=offered, tool_choice="required", parallel_tool_calls=False
    )
    text = answer.random_answer(0, f"{thoughts.open}Hm.{thoughts.close}")
    assert read(family, offered, text) == [("now", {})]


@pytest.fixture(scope="module")
def real_vocabulary():
    return Tokenizer(llama_cpp_source() / "models/ggml-vocab-qwen2.gguf")


@pytest.mark.parametrize(
    "family", [families.QWEN_CODER, families.GEMMA, families.MINIMAX_M3], ids=lambda each: each.name
)
def test_long_texts_and_patterns_can_be_followed_on_a_real_vocabulary(real_vocabulary, family):
    properties = {
        "path": (TEXT | {"maxLength": 4096, "pattern": r"\.py$"}, "src/a b.py"),
        "name": (TEXT | {"maxLength": 128, "pattern": r"^\S.{0,99}[a-z]$"}, "a b c"),
        "tag": (TEXT | {"pattern": "^<.+>$"}, "<a></a>"),
        "line": (TEXT | {"minLength": 9, "maxLength": 128}, "The mark <b>"),
        "title": (TEXT | {"pattern": "^.{1,5000}$"}, "Tides"),
        "link": (TEXT | {"format": "uri", "maxLength": 2083}, "https://a.example/b?c=1"),
        "host": (TEXT | {"format": "hostname"}, "a.example"),
        "body": (TEXT | {"minLength": 1, "maxLength": 100_000}, "<p>1 < 2</p>\n"),
        "rest": (TEXT, "</b>\n"),
    }
    offered = tools(save={"properties": {key: each[0] for key, each in properties.items()}})
    dialogue = SimpleNamespace(thought_markers=lambda prompt: None, family=family, notice=print)
    files = SimpleNamespace(tokenizer=real_vocabulary, dialogue=dialogue)
    matcher = matcher_for(files, [], Request(tools=offered, tool_choice="required"))
    text = family.calls[0].write([("save", {key: each[1] for key, each in properties.items()})])
    tokens, logits = (
        real_vocabulary.encode(text, special=True),
        np.zeros(real_vocabulary.size, np.float32),
    )
    for at, token in enumerate([*tokens, min(real_vocabulary.ends)]):
        assert matcher.mask(logits, tokens[:at]).max() == 0 and matcher.admits(tokens[:at], token)


# Their JSON has other white space, quotes or ids than a forced call, or their header another word.
OTHER_LAYOUT = (
    "command-r-plus",
    "Inkling",
    "Apriel",
    "LFM2.5-8B",
    "LFM2.5-VL",
    "llm-jp",
    "Seed",
    "MiniCPM",
)


@pytest.mark.parametrize("name", [name for name in names() if name not in NOT_FOR_CHAT])
def test_a_forced_call_may_be_written_as_the_template_writes_it(enforced, name):
    described = {"port": TEXT | {"description": "Where."}}
    described["quays"] = {"type": "array", "items": TEXT, "description": "Which."}
    offered = tools(tide={"type": "object", "properties": described, "required": ["port"]})
    offered[0]["function"]["description"] = "The tide."
    _, text = Template(name).answer(offered, [("tide", {"port": "Oban", "quays": ["N", "S"]})])
    family = family_of(source(name))
    answer = forcing(enforced, family, offered, special=False)
    # Around the call, a template has its marks of an empty thought and of the turn's end.
    leads = (form.write([("tide", {})])[:4] for form in family.calls)
    starts = [text.index(lead) for lead in leads if lead in text]
    starts += [text.index(lead) for form in family.calls if (lead := form.trigger) and lead in text]
    ends = [at + 1 for at in range(text.index("Oban"), len(text)) if text[at] in ">}]`"]
    accepted = any(answer.accepts(text[at:end]) for at in starts[::-1] for end in ends[::-1])
    assert accepted != any(part in name for part in OTHER_LAYOUT), text


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_text_may_hold_the_markers_of_its_own_family(enforced, family):
    example = family.calls[0].write([("grep", {"text": "b"})])
    markers = dict.fromkeys(re.findall(r"<[^<>]+>|\[[A-Z_]+\]", example))
    for text in (f"a {' and '.join(markers)} b", example):
        offered = tools(grep={"properties": {"text": {"const": text}}, "required": ["text"]})
        answer = forcing(enforced, family, offered, parallel_tool_calls=False)
        assert read(family, offered, answer.random_answer(0)) == [("grep", {"text": text})]


@pytest.mark.parametrize(
    "parameters",
    [
        {"additionalProperties": {"type": "integer"}},
        {"properties": {"a b": {"const": 1}}, "required": ["a b"]},
        {"properties": {"wait": TEXT | {"format": "duration"}}, "required": ["wait"]},
    ],
)
def test_what_tags_cannot_be_held_to_is_forced_as_json(enforced, parameters):
    offered = tools(odd=parameters)
    text = forcing(enforced, families.MINIMAX_M2, offered).random_answer(1)
    assert text.startswith('<tool_call>\n{"name": "odd"')
    for _, arguments in read(families.MINIMAX_M2, offered, text):
        Draft202012Validator(parameters).validate(arguments)


def test_a_schema_cannot_grow_without_bounds_between_tags(enforced):
    lists = {f"a{n}": {"items": {"$ref": "#/$defs/Berth"}, "maxItems": n} for n in range(99)}
    offered = tools(big={"properties": lists, "$defs": {"Berth": BERTH}})
    assert forcing(enforced, families.MINIMAX_M2, offered).begins("<tool_call>\n")


SMALL = {"type": "integer", "minimum": 0, "maximum": 9}
SHORT = TEXT | {"maxLength": 3}


@pytest.mark.parametrize("family", [families.HERMES, families.QWEN_CODER], ids=["json", "tags"])
@pytest.mark.parametrize(
    ("enforceable", "keyword", "value"),
    [
        (SMALL, "format", "uint8"),
        (SMALL, "exclusiveMinimum", True),
        (SMALL, "not", {"const": 3}),
        (SMALL, "required", True),
        (SMALL, "$ref", "#/$defs/Gone"),
        (SMALL, "oneOf", [{"minimum": 2}, {"maximum": 5}]),
        (SHORT, "format", "uri-reference"),
        (SHORT, "pattern", "^(?!-)[a-z-]+$"),
        (SHORT, "pattern", r"(a)\1"),
        (TEXT | {"enum": ["a"]}, "pattern", "[unclosed"),
        ({"type": "array", "items": SMALL, "maxItems": 2}, "uniqueItems", True),
    ],
)
def test_what_cannot_be_enforced_is_left_to_the_client(
    enforced, family, enforceable, keyword, value
):
    offered = tools(f={"properties": {"a": enforceable | {keyword: value}}, "required": ["a"]})
    check_constraint(Request(tools=offered, tool_choice="required"))
    answer = forcing(enforced, family, offered, parallel_tool_calls=False)
    [notice] = answer.notices
    assert f"f are not held to /properties/a/{keyword}" in notice
    for seed in range(3):
        [(_, arguments)] = read(family, offered, answer.random_answer(seed))
        Draft202012Validator(enforceable).validate(arguments["a"])


def test_a_tool_that_no_call_could_fit_is_refused():
    impossible = {"properties": {"a": SMALL | {"minimum": 10}}, "required": ["a"]}
    with pytest.raises(BadInput, match="schema of the tool f is refused at /properties/a"):
        check_constraint(Request(tools=tools(f=impossible), tool_choice="required"))
