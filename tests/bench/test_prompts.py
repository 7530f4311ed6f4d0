import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.config._settings import Request
from specdec_cli.evaluation.bench import _prompts
from specdec_cli.evaluation.bench._prompts import Prompt, load_prompts

CATEGORIES = ["chat", "code", "edit", "math", "summary", "translation", "qa"]
JSONL = (
    '{"prompt": "Name a café.", "category": "qa"}\n'
    '{"question_id": 7, "category": "chat", "turns": ["Hi", "And?"], "reference": ["x"]}\n'
    '{"messages": [{"role": "user", "content": "no"}]}\n'
)
YAML = """\
- prompt: Name a café.
  category: qa
- category: chat
  turns: [Hi, "And?"]
- no
"""


def said(text):
    return [{"role": "user", "content": text}]


EXPECTED = [
    Prompt("qa", said("Name a café.")),
    Prompt("chat", said("Hi"), ("And?",)),
    Prompt("general", said("no")),
]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts")

    def load(name, content, limit=None):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_prompts(folder / name, limit)

    return load


def test_the_suite_gives_one_of_each_category_unless_more_are_asked_for():
    assert [prompt.category for prompt in load_prompts(None, None)] == CATEGORIES
    whole = load_prompts(None, 1000)
    assert Counter(prompt.category for prompt in whole) == dict.fromkeys(CATEGORIES, 3)
    assert len({prompt.fingerprint for prompt in whole}) == len(whole)


@pytest.mark.parametrize(("name", "text"), [("set.jsonl", JSONL), ("SET.YML", YAML)])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\n" + text.replace("\n", "  \n\n")).encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("category", "Category").encode(),
    ],
    ids=["clean", "bom", "utf-16-crlf", "blank-lines", "no-last-newline", "capitals"],
)
def test_files_as_people_save_them(load, name, text, save):
    assert load(name, save(text)) == EXPECTED


def test_json_is_recognised_as_a_list_and_under_any_name(load):
    records = [json.loads(line) for line in JSONL.splitlines()]
    assert load("set.json", json.dumps(records, indent=2)) == EXPECTED
    assert load("set.json", json.dumps({"prompts": records})) == EXPECTED
    assert load("set.txt", JSONL) == EXPECTED


def test_text_has_a_prompt_a_line(load):
    prompts = load("set.txt", " One \r\n\r\n[INST] two\n")
    assert [prompt.messages for prompt in prompts] == [said("One"), said("[INST] two")]


@pytest.mark.parametrize(
    ("name", "text"), [("a.jsonl", '{"prompt": "a\u2028b"}'), ("a.txt", "a\u2028b")]
)
def test_a_unicode_line_separator_does_not_end_a_record(load, name, text):
    assert load(name, text) == [Prompt("general", said("a\u2028b"))]


def test_a_limit_spreads_over_categories_in_file_order(load):
    text = "".join(
        json.dumps({"prompt": f"{category}{number}", "category": category}) + "\n"
        for category in "abc"
        for number in range(3)
    )
    chosen = [prompt.messages[0]["content"] for prompt in load("set.jsonl", text, limit=4)]
    assert chosen == ["a0", "a1", "b0", "c0"]


def test_spellings_of_a_category_are_one_category(load):
    text = '{"prompt": "a", "category": "Code"}\n{"prompt": "b", "category": " code "}'
    assert {prompt.category for prompt in load("set.jsonl", text)} == {"Code"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"prompt": "a"}\n\n{"prompt": "b"\n{"prompt": "c"}', "a.jsonl, line 3: not"),
        ("a.jsonl", '{"prompt": "a"}\n{"promt": "b"}', "line 2.*Did you mean `prompt`"),
        ("a.jsonl", '{"prompt": "a", "catgory": "b"}', "Did you mean `category`"),
        ("a.yaml", "- prompt: a\n- mesages: b", "line 2.*Did you mean `messages`"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}', "line 1.*twice"),
        ("a.jsonl", '{"prompt": "a", "Prompt": "b"}', "line 1.*twice"),
        ("a.jsonl", '{"prompt": "a", "turns": ["b"]}', "exactly one"),
        ("a.jsonl", '{"question": "a"}', "exactly one"),
        ("a.jsonl", '{"prompt": " "}', "not blank"),
        ("a.jsonl", '{"turns": ["a", 2]}', "`turns` should hold text"),
        ("a.jsonl", '{"turns": []}', "from 1 to 100"),
        ("a.jsonl", '{"prompt": "\\ud83d"}', "half of a character"),
        ("a.jsonl", '{"prompt": "a", "category": ["b"]}', "`category` should be text"),
        ("a.jsonl", "42", "expected a record"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.yaml", "one\ntwo", "holds no list"),
        ("a.yaml", "# nothing", "no prompts"),
        ("a.txt", " \n", "no prompts"),
        ("a.csv", "prompt,category", "no prompts"),
        ("a.txt", b"GGUF\x03\0\0\0", "binary"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_the_cause(load, name, text, message):
    with pytest.raises(BadInput, match=message):
        load(name, text)


def test_a_record_shapes_its_prompt_but_not_the_decoding(tmp_path):
    variables = {"a": 1, "b": 1}
    record = {"prompt": "Hi", "system": "Be", "chat_template_kwargs": variables, "max_tokens": 3}
    (tmp_path / "set.jsonl").write_text(json.dumps(record | {"seed": "a topic"}))
    reporter = SilentReporter()
    [prompt] = load_prompts(tmp_path / "set.jsonl", None, reporter)
    assert prompt.messages == [{"role": "system", "content": "Be"}, *said("Hi")]
    assert prompt.request(Request(template_vars={"b": 2})) == Request(
        template_vars={"a": 1, "b": 2}
    )
    assert "`seed`" in reporter.notices[0] and "`max_tokens`" in reporter.notices[1]


def test_too_many_prompts_or_bytes_are_refused(load, monkeypatch):
    monkeypatch.setattr(_prompts, "MAX_PROMPTS", 3)
    monkeypatch.setattr(_prompts, "MAX_FILE_BYTES", 20)
    assert len(load("a.txt", "a\n" * 3)) == 3
    with pytest.raises(BadInput, match="limit of 3 prompts"):
        load("a.txt", "a\n" * 4)
    with pytest.raises(BadInput, match="limit of 20 bytes"):
        load("a.txt", "a" * 21)


KEYS = st.sampled_from(["prompt", "messages", "turns", "category", "prompts", "role", "content"])
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5) | st.just("user"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(
    st.sampled_from(["a.jsonl", "a.yaml", "a.txt"]),
    VALUES.map(json.dumps) | st.text() | st.binary(),
)
def test_any_file_gives_prompts_or_our_own_error(load, name, content):
    try:
        prompts = load(name, content)
    except BadInput as error:
        assert name in str(error)
    else:
        assert prompts
        assert all(prompt.category and prompt.messages for prompt in prompts)
