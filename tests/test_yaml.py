import json
import runpy

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli import _yaml
from specdec_cli._errors import BadInput
from specdec_cli._yaml import dump_yaml, load_yaml, with_types


@pytest.fixture(params=["installed", "pure Python"])
def load(request, monkeypatch):
    if request.param == "installed":
        return load_yaml
    monkeypatch.delattr(yaml, "CBaseLoader", raising=False)
    return runpy.run_path(_yaml.__file__)["load_yaml"]


def test_scalars_stay_as_written(load):
    loaded = load("[no, 1e-1, 010, 1:30, 2024-01-02, None, null, ~, 'null', '']", "f")
    assert loaded == ["no", "1e-1", "010", "1:30", "2024-01-02", "None", None, None, "null", ""]


def test_keys_know_their_lines():
    loaded = load_yaml("# comment\na: 1\n\nb:\n  c:\n", "f")
    assert loaded == {"a": "1", "b": {"c": None}}
    assert (loaded.lines, loaded["b"].lines) == ({"a": 2, "b": 4}, {"c": 5})


def test_types_come_only_from_unquoted_values():
    loaded = load_yaml("{a: False, b: 'false', c: [3, 1e-1, '3'], d: low, e: !!str 1}", "f")
    assert repr(with_types(loaded)) == repr(
        {"a": False, "b": "false", "c": [3, 0.1, "3"], "d": "low", "e": "1"}
    )


def test_aliases_and_document_markers_work():
    assert load_yaml("---\na: &x [1]\nb: *x\n---\n", "f") == {"a": ["1"], "b": ["1"]}


def test_an_anchor_can_be_given_again():
    assert load_yaml("[&x a, *x, &x b, *x]", "f") == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    "text",
    [
        "- a\n" * 11,
        "[" + "[a, a, a]," * 9 + "]",
        "---\n" * 40,
        *(f"{key}: [{'a, ' * 11}]" for key in ("- turns", "turns", "prompts")),
    ],
)
def test_reading_stops_at_the_limits(monkeypatch, text):
    monkeypatch.setattr(_yaml, "MAX_ITEMS", 10)
    assert load_yaml("- a\n" * 10, "f") == ["a"] * 10
    with pytest.raises(BadInput, match="limit of 10 items"):
        load_yaml(text + "\n\n]]", "f")


def test_what_records_hold_counts_towards_no_limit(monkeypatch):
    monkeypatch.setattr(_yaml, "MAX_ITEMS", 10)
    records = [{"turns": ["a"] * 10, "input_ids": ["1"] * 30}] * 10
    assert load_yaml(json.dumps({"prompts": records}), "f") == {"prompts": records}
    alone = {"input_ids": ["1"] * 30, "messages": [{"role": "user", "content": "a"}] * 30}
    assert load_yaml(json.dumps(alone), "f") == alone


def alias_chain(width, length):
    lines = ["a0: &a0 [text]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * width)}]" for n in range(1, length)]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: the key `a` repeats line 1"),
        ("a: 1\nb: c: d", "line 2: not valid YAML"),
        ("a: 1\nb: \x07", "line 2: .*control character"),
        ("a:\n\tb: 1", "line 2: .*not tabs"),
        ("a:\xa01\nb: 2", "line 2: .*no-break spaces"),
        ("```yaml\na: 1\n```", "line 1: .*Markdown fence"),
        ("a: 1\n---\nb: 2", "line 2: a second document"),
        ("a: &a [*a]", "line 1: .*no earlier anchor"),
        ("a: {{name}}", "line 1: a key must be plain text"),
        ("a: !!python/tuple [1]", "line 1: the tag"),
        pytest.param("[" * 100, "line 1: nested more than", id="deep"),
        pytest.param(alias_chain(1, 50), "nested more than", id="deep by aliases"),
        pytest.param(alias_chain(10, 12), "aliases expand", id="wide by aliases"),
    ],
)
def test_faults_name_the_file_and_line(load, text, message):
    with pytest.raises(BadInput, match=rf"^p\.yaml, .*{message}"):
        load(text, "p.yaml")


@given(st.text(alphabet="ab1 :-[]{},&*!?|>'\"#%\\U\n\t\u2028\x00", max_size=30) | st.text())
def test_any_text_gives_plain_data_or_our_error(text):
    try:
        assert isinstance(load_yaml(text, "p.yaml"), dict | list | str | None)
    except BadInput as error:
        assert str(error).startswith("p.yaml, line ")


@given(st.text() | st.sampled_from(["1e5", "tRue", "null", "", " a", "a\n", "-0", "=", "<<"]))
def test_dumped_text_reads_back(text):
    value = {"text": text, "others": [1, 0.5, 1e-7, True, None]}
    assert with_types(load_yaml(dump_yaml(value), "f")) == value
