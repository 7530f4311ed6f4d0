import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli import _json
from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.config._prompt_set import PromptSet
from specdec_cli.config._request_body import KNOWN_KEYS

ASKED = [{"role": "user", "content": "Add these.\n\n1, 2"}]
ANSWER = {"role": "assistant", "content": "3"}
TEXT = ASKED[0]["content"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")

    def read(content, name="set.jsonl", form=None):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        reporter = SilentReporter()
        return list(PromptSet(folder / name, form).read(reporter)), reporter.notices

    return read


def said(entries):
    return [entry.question and entry.question.messages[-1]["content"] for entry in entries]


@pytest.mark.parametrize(
    ("record", "drops_answer"),
    [
        ({"id": "a", "prompt": TEXT}, False),
        ({"id": "a", "prompt": ASKED, "completion": [ANSWER]}, False),
        ({"id": "a", "instruction": "Add these.", "input": "1, 2", "output": "3"}, False),
        ({"id": "a", "instruction": TEXT, "input": "", "reasoning": "One and two."}, False),
        ({"custom_id": "a", "method": "POST", "body": {"model": "m", "messages": ASKED}}, False),
        ({"custom_id": "a", "url": "/v1/responses", "body": {"input": TEXT}}, False),
        ({"id": "a", "messages": [*ASKED, ANSWER]}, True),
        ({"prompt_id": "a", "prompt": TEXT, "messages": [*ASKED, ANSWER]}, True),
        (
            {
                "id": "a",
                "conversations": [{"from": "human", "value": TEXT}, {"from": "gpt", "value": "3"}],
            },
            True,
        ),
    ],
)
def test_each_form_gives_the_same_question(read, record, drops_answer):
    entries, notices = read([record, record])
    found = [
        (each.index, each.id, each.question.messages, each.question.values) for each in entries
    ]
    assert found == [(0, "a", ASKED, {}), (1, "a", ASKED, {})]
    assert ["reference answer" in notice for notice in notices] == [True] * drops_answer


def test_a_record_can_ask_for_its_last_turn_to_be_continued(read):
    entries, notices = read([{"messages": [*ASKED, ANSWER], "continue_final_message": True}])
    assert (said(entries), notices) == (["3"], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"id": 7, "prompt": "no", "max_tokens": 3, "stop": "1", "prediction": "p"}'),
        ("a.yaml", "- {id: 7, prompt: no, max_tokens: 3, stop: 1, prediction: p}"),
        ("a.csv", "id,prompt,Max Tokens,stop,prediction,seed\n7,no,3,1,p,"),
    ],
)
def test_a_record_has_its_own_request(read, name, text):
    [entry], notices = read(text, name)
    assert (str(entry.id), said([entry]), entry.question.prediction) == ("7", ["no"], "p")
    assert (entry.question.values, notices) == ({"max_tokens": 3, "stop": "1"}, [])


def test_keys_that_would_matter_and_are_not_used_get_a_notice(read):
    record = {"prompt": "a", "n": 2, "temprature": 1, "context": "b", "source": "web"}
    notices = " ".join(read([record])[1])
    assert all(f"`{key}`" in notices for key in ("n", "temprature", "context"))
    assert "source" not in notices


@pytest.mark.parametrize(
    "text",
    [
        'id,prompt\n1,"One, ""two""\nthree"\n2,Four\n',
        'sep=;\nMy prompts;;\n\nID; Prompt;\n1;"One, ""two""\nthree";\n;;\n2; Four ;\n',
        'prompt\tid\n"One, ""two""\nthree"\t1\nprompt\tid\nFour\t2',
        'prompt\n"One, ""two""\nthree"\nFour',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tables_as_spreadsheets_save_them(read, text, encoding):
    entries, _ = read(text.replace("\n", "\r\n").encode(encoding), "set.csv")
    assert said(entries) == ['One, "two"\nthree', "Four"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"prompt": "b"', "not valid JSON"),
        (b'{"prompt": "b",', "not valid JSON"),
        (b'{"messages": [', "not valid JSON"),
        (b'{"prompt": "b', "not valid JSON"),
        (b'{\n  "prompt": b,\n  "id": 1\n}', "not valid JSON"),
        (b"words", "not valid JSON"),
        (b'{"prompt": "caf\xe9"}', "not valid UTF-8"),
        (b'{"prompt": "b", "temperature": "hot"}', "`temperature` should be"),
        (b'{"question": "b", "answer": "c"}', "found `question`, `answer`"),
        (b'{"messages": [{"role": "assistant", "content": "b"}]}', "no prompt before"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_record_fails_alone(read, bad, cause):
    entries, _ = read(b'{"prompt": "a"}\n' + bad + b'\n{"prompt": "c"}\n\n{\n"prompt": "d"\n}')
    assert said(entries) == ["a", None, "c", "d"]
    assert "line 2" in str(entries[1].error) and cause in str(entries[1].error)


def test_a_bad_row_fails_alone_and_keeps_its_id(read):
    entries, _ = read('id,prompt\n1,a\n2,b,c\n3,\n4,"d"e\n5,f', "set.csv")
    assert said(entries) == ["a", None, None, None, "f"] and entries[2].id == "3"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "act,text\na,b", "no column named `prompt`.*act,text"),
        ("a.json", '[\n{"prompt": "a"},\n{"prompt": }\n]', "line 3, column 12"),
        ("a.jsonl", "\n", "no prompts"),
        ("a.txt", b"GGUF\3\0\0\0", "binary"),
        ("a.yaml", b"- caf\xe9", "not valid UTF-8"),
    ],
)
def test_a_file_that_is_no_prompt_set_is_refused(read, name, content, cause):
    with pytest.raises(BadInput, match=cause):
        read(content, name)


def test_values_are_counted_before_they_are_parsed(read, monkeypatch):
    monkeypatch.setattr(_json, "MAX_VALUES", 12)
    monkeypatch.setattr(_json, "MAX_ITEMS", 5)
    records = [{"prompt": "[{," * 9, "input_ids": [1] * 30}] * 5
    assert said(read(json.dumps(records))[0]) == ["[{," * 9] * 5
    assert said(read(json.dumps({"input_ids": [1] * 30, "prompt": "a"}))[0]) == ["a"]
    for many in ([[]] * 9, {"prompts": ["a"] * 20}, [[1] * 20]):
        with pytest.raises(BadInput, match="limit of 5 items with 12 values"):
            read(json.dumps(many))


def test_a_record_is_given_before_the_next_has_been_written(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        writer.write(b'{"prompt": "One"}\n')
        entries = PromptSet(Path("-")).read(SilentReporter())
        assert said([next(entries)]) == ["One"]
        writer.write(b'"Two"')
        writer.close()
        assert said(entries) == ["Two"]


KEYS = st.sampled_from(
    [*sorted(KNOWN_KEYS), "id", "body", "input", "history", "function", "name", "type", "content"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a", "[", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(["prompt", "instruction"]), st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_record_gives_a_question_or_its_own_error(read, key, others):
    [entry], _ = read([{key: "Hi", **others}])
    assert (entry.question is None) != (entry.error is None)


def test_joined_tables_keep_only_their_rows(read):
    parts = "id,prompt\r\n1,a\r\n", 'sep=,\r\n"Prompt",ID\r\nb,2\r\n'
    entries, _ = read(b"".join(part.encode("utf-8-sig") for part in parts), "set.csv")
    assert [(each.id, *said([each])) for each in entries] == [("1", "a"), ("2", "b")]


@pytest.mark.parametrize(
    ("text", "prompts", "notice"),
    [
        ('id\tprompt\r\n1\t"a\r\nb"\r\n2\tc\r\n', ["a\nb", "c"], "starts a table"),
        ('Prompt,id\n"a, b",1\n', ["a, b"], "starts a table"),
        ("sep=;\nid;prompt\n1;a\n", ["a"], "starts a table"),
        ("Define: cue, prompt\nb\n", ["Define: cue, prompt", "b"], "line 1 looks like"),
        ("Mine\nid,prompt\n", ["Mine", "id,prompt"], "line 2 looks like"),
    ],
)
def test_a_table_in_a_text_file_is_read_or_pointed_out(read, text, prompts, notice):
    entries, [told] = read(text.encode("utf-16"), "set.txt")
    assert said(entries) == prompts and notice in told


def test_a_decimal_comma_is_read_unless_it_may_part_thousands(read):
    rows = "prompt;temperature;max_tokens;stop\nHi;0,7;;1,5\nHo;;1,000;\nHa;1.000;2.000;\n```"
    (first, second, third), _ = read(rows, "set.csv")
    assert first.question.values == {"temperature": 0.7, "stop": "1,5"}
    assert "'1,000'" in str(second.error) and "`max_tokens` is '2.000'" in str(third.error)


@pytest.mark.parametrize(
    "cells",
    [
        ['"Hello" in French?', "b"],
        ['"Unclosed', "b", "c"],
        ['"Unclosed', "b", 'A nail of 6"', "d"],
        ['"Unclosed', 'Say "hi"'],
    ],
)
def test_a_quote_in_a_tsv_cell_is_text(read, cells):
    rows = "".join(f"{number}\t{cell}\n" for number, cell in enumerate(cells))
    assert said(read("id\tprompt\n" + rows, "set.tsv")[0]) == cells


def test_an_unclosed_quote_in_a_csv_fails_only_its_row(read):
    entries, _ = read('id,prompt\n1,"a\n2,b\n3,c', "set.csv")
    assert said(entries) == [None, "b", "c"] and entries[2].where.endswith("line 4")


@pytest.mark.parametrize(
    ("form", "prompt"),
    [
        ("{Review Text} at {temperature}{note}", "a {b} at 35"),
        ('{"a": {"b": 1}} {review_text}', '{"a": {"b": 1}} a {b}'),
        ('{{"a": "{review text}"}}', '{"a": "a {b}"}'),
    ],
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "id,Review Text,temperature,note\n7,a {b},35"),
        ("a.jsonl", '{"id": 7, "review text": "a {b}", "temperature": 35, "note": null}'),
    ],
)
def test_a_format_makes_the_prompt_and_other_fields_are_data(read, name, text, form, prompt):
    [entry], notices = read(text, name, form)
    assert (str(entry.id), said([entry]), entry.question.values) == ("7", [prompt], {})
    assert any("`temperature`" in each for each in notices) == ("temperature" not in form)


def test_a_missing_field_names_the_record_and_its_fields(read):
    entries, _ = read([{"text": "a"}, {"body": "b", "año": 1}, "c"], form="Label: {text}")
    assert said(entries) == ["Label: a", None, "Label: c"]
    assert "line 2 has no field `text`" in str(entries[1].error)
    assert "`body`, `año`" in str(entries[1].error)
    with pytest.raises(BadInput, match=r"no field `txt`.*`id`, `text`"):
        read("id,text\n1,a", "set.csv", "{id} {txt}")
    with pytest.raises(BadInput, match="names no field"):
        read("a", "set.txt", "Label: {{text}}")


@pytest.mark.parametrize("word", ["conversation", "Instruction", "messages", "turns"])
def test_a_list_of_words_is_no_table_for_starting_with_the_name_of_a_key(read, word):
    assert said(read(f"{word}\nfriendship\n", "words.txt")[0]) == [word, "friendship"]


@pytest.mark.parametrize("table", ["prompt\r\n{}", "id,prompt\r\n1,{}", '"prompt";"id"\n"{}";"1"'])
def test_joined_tables_need_no_line_end_between_them(read, table):
    joined = b"".join(table.format(text).encode("utf-8-sig") for text in ("Hi", "Ho"))
    assert said(read(joined, "set.csv")[0]) == ["Hi", "Ho"]


@pytest.mark.parametrize(
    ("table", "prompts"),
    [
        ('id\tprompt\tnote\n1\t"Open\n2\tHi\n3\tIs 12"\tn\n', ['"Open', "Hi", 'Is 12"']),
        ('id\tprompt\n1\t"Fix all:\n\tmake"\n2\tHi\n', ["Fix all:\n\tmake", "Hi"]),
    ],
)
def test_short_tsv_rows_are_rows_and_indented_lines_belong_to_their_cell(read, table, prompts):
    assert said(read(table, "set.tsv")[0]) == prompts


def test_fields_that_no_line_of_text_has_make_any_file_a_table(read):
    assert said(read("city, land\nOslo, Norway\n", "set.txt", "{city} in {land}")[0]) == [
        "Oslo in Norway"
    ]
