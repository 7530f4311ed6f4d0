import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli._errors import BadInput
from specdec_cli.chat._messages import parse_messages
from specdec_cli.datasets._input import read_messages

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Où\u2028ça?"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("document", [CHAT, {"model": "any", "messages": CHAT}])
def test_a_list_or_a_request_body_is_read_however_it_was_saved(tmp_path, encoding, document):
    path = tmp_path / "chat.json"
    path.write_text(json.dumps(document, indent=2, ensure_ascii=False), encoding, newline="\r\n")
    assert read_messages(path)[0] == CHAT


def test_the_other_forms_of_the_api_become_plain_text():
    calls = [{"type": "function", "function": {"name": "now", "arguments": "{}"}}]
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    data = [
        {"role": "developer", "content": "Rules"},
        {"role": " User", "content": parts, "name": "Ada"},
        {"role": "assistant", "content": None, "tool_calls": calls},
    ]
    assert parse_messages(data, "chat") == [
        {"role": "system", "content": "Rules"},
        {"role": "user", "content": "One\nTwo", "name": "Ada"},
        {"role": "assistant", "content": "", "tool_calls": calls},
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "is empty"),
        ('[\n{"role": "user",}]', "line 2, column .*a comma after the last item"),
        ("```json\n[]\n```", "a Markdown fence"),
        ('{"role": "user", "content": "a"}', "expected a list"),
        ('["Hello"]', "message 1: expected an object"),
        ('[{"role": "user", "content": "a"}, {"content": "b"}]', 'message 2 has no "role"'),
        ('[{"role": "usr", "content": "a"}]', "unknown role 'usr'"),
        ('[{"role": "user", "text": "a"}]', 'no "content"'),
        ('[{"role": "user", "content": 7}]', "must be text"),
        ('[{"role": "user", "content": [{"type": "image_url"}]}]', "not text"),
        ('[{"role": "user", "content": "a", "images": ["aGk="]}]', "`images` is not text"),
        ('[{"role": "assistant", "tool_calls": [{"id": "1"}]}]', "function.name` is missing"),
        ('[{"role": "user", "content": " "}]', "blank"),
        ('[{"role": "user", "content": "a", "content": "b"}]', "'content' is there twice"),
        (r'[{"role": "user", "content": "\ud83e"}]', "half of a character"),
        ('[{"role": "user", "content": "a", "x": ' + "[" * 40 + "]" * 40 + "}]", "nested"),
        pytest.param("[" * 100_000, "nested", id="endless nesting"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, text, cause):
    path = tmp_path / "chat.json"
    path.write_text(text)
    with pytest.raises(BadInput, match=rf"chat\.json.*{cause}"):
        read_messages(path)


VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["user", "text", " ", "\ud800"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["text", "type"]), inner),
    max_leaves=4,
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.just("user") | VALUES}, optional={"content": VALUES, "tool_calls": VALUES}
)


@given(VALUES | st.lists(MESSAGES, max_size=2))
def test_any_value_gives_text_messages_or_our_own_error(data):
    with suppress(BadInput):
        assert b"".join(message["content"].encode() for message in parse_messages(data, "chat"))
