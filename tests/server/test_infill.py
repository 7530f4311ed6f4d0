"""Filling in the middle: the prompt on real vocabularies, and the routes on a tiny model."""

from types import SimpleNamespace

import pytest

from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.server._infill_prompt import InfillPrompt
from tests.server.clients import prompt_of
from tests.server.fixed_answers import QWEN, write_fixed_answer
from tests.support.llama_cpp_source import llama_cpp_source

MARKERS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
CODE = ["total", " = 0\n", "    for x", " in xs:\n  ", "      total += x\n  ", "print()\n"]
GAP = {"input_prefix": "def add(xs):\n", "prompt": "    ", "input_suffix": "\n    return total\n"}
# The keys that llama.vim sends for a completion.
FROM_VIM = GAP | {
    "input_extra": [{"filename": "sums.py", "text": "import math\n", "time": [1, 2]}],
    "id_slot": 0,
    "n_predict": 128,
    "stop": [],
    "n_cmpl": 1,
    "n_indent": 4,
    "top_k": 40,
    "top_p": 0.9,
    "samplers": ["top_k", "top_p", "infill"],
    "stream": False,
    "cache_prompt": True,
    "t_max_prompt_ms": 500,
    "t_max_predict_ms": 10**6,
    "response_fields": ["content", "timings/prompt_per_second", "truncated", "tokens_cached"],
}


@pytest.fixture(scope="module")
def server(serving, tmp_path_factory):
    path = tmp_path_factory.mktemp("coder") / "coder.gguf"
    with serving(write_fixed_answer(path, QWEN, CODE, MARKERS)) as client:
        yield client


def infill(server, body):
    return server.ask(body, "/infill").json


def test_on_starcoders_vocabulary_the_prompt_is_llama_servers():
    """The texts and counts are what the pinned llama-server's /infill reported, at `-c 8192`."""
    tokenizer = Tokenizer(llama_cpp_source() / "models/ggml-vocab-starcoder.gguf")
    layout = InfillPrompt(SimpleNamespace(tokenizer=tokenizer, context_limit=8192))
    chunks = [("sums.py", "import math\n"), ("tmp", "PI = 3\n")]
    opening = "\n\n--- snippet ---\n\nimport math\n\n\n--- snippet ---\n\nPI = 3\n<fim_prefix>"

    def prompt(prefix, suffix):
        tokens = layout.windowed(prefix, "    total = ", suffix, chunks)
        return len(tokens), b"".join(map(tokenizer.spelling, tokens)).decode()

    prefix, suffix = "def add(xs):\n    # Größe <|endoftext|>\n", "\n    return total\n"
    whole = f"{opening}{prefix}    total = <fim_suffix>{suffix}<fim_middle>"
    assert prompt(prefix, suffix) == (47, whole)
    before, after = ("".join(f"{name}_{n} = {n}\n" for n in range(600)) for name in "ab")
    size, text = prompt(before, after)
    assert size == 2069
    assert text.startswith(f"{opening}0 = 460\na_461") and text.endswith("57\nb_58<fim_middle>")


def test_llama_vim_gets_the_lines_that_keep_their_indent(server, generations):
    reply = infill(server, FROM_VIM)
    assert list(reply) == FROM_VIM["response_fields"]
    assert reply["content"] == "total = 0\n    for x in xs:\n        total += x\n  "
    assert prompt_of(generations[0]) == (
        "<|repo_name|>myproject\n<|file_sep|>sums.py\nimport math\n<|file_sep|>filename\n"
        "<|fim_prefix|>def add(xs):\n    <|fim_suffix|>\n    return total\n<|fim_middle|>"
    )
    unpicked = infill(server, FROM_VIM | {"response_fields": []})
    assert unpicked["ignored_fields"] == ["samplers", "t_max_prompt_ms"]


def test_llama_vim_can_have_its_extra_context_cached(server):
    extra = [{"filename": "long.py", "text": "import this\n" * 60}]
    empty = {"input_prefix": "", "input_suffix": "", "prompt": "", "n_predict": 0, "samplers": []}
    assert infill(server, empty | {"input_extra": extra})["content"] == ""
    for _ in range(2):  # An answer that is cut off at a line keeps its prompt cached too.
        reply = infill(server, GAP | {"input_extra": extra, "n_indent": 5})
        assert reply["timings"]["cache_n"] > 500


@pytest.mark.parametrize(
    ("fields", "content", "ending"),
    [
        ({}, "".join(CODE), ("eos", "")),
        ({"n_predict": 1}, "total", ("limit", "")),
        ({"stop": ["print", "for"]}, "total = 0\n    ", ("word", "for")),
        ({"t_max_predict_ms": 1e-6}, "total = 0\n", ("limit", "")),
        ({"n_indent": 5}, "total = 0\n    ", ("limit", "")),
    ],
)
def test_a_completion_ends_where_it_is_told_to_whole_or_streamed(server, fields, content, ending):
    whole = infill(server, GAP | fields)
    *pieces, last = server.ask(GAP | fields | {"stream": True}, "/infill").events
    assert whole["content"] == "".join(each["content"] for each in pieces) == content
    for reply in (whole, last):
        assert reply["stop"] and (reply["stop_type"], reply["stopping_word"]) == ending


def test_several_completions_come_as_a_list_and_each_ends_by_itself(server):
    replies = infill(server, GAP | {"n_cmpl": 3, "n_indent": 5})
    assert [(each["index"], each["content"]) for each in replies] == [
        (index, "total = 0\n    ") for index in range(3)
    ]


def test_what_is_far_from_the_cursor_is_left_out_and_named(server):
    far = {"input_prefix": "a" * 10**6 + "!", "input_suffix": "?" + "b" * 10**6}
    reply = infill(server, far | {"input_extra": [{"text": "c" * 10**5}] * 30})
    assert reply["shortened_fields"] == ["input_prefix", "input_suffix", "input_extra"]
    assert "a!<|fim_suffix|>?b" in reply["prompt"] and reply["content"] == "".join(CODE)


def test_a_suffix_gives_the_same_prompt_and_is_never_shortened(server, generations):
    body = {"prompt": "def add(xs):\n    ", "suffix": GAP["input_suffix"]}
    assert server.ask(body, "/v1/completions").json["choices"][0]["text"] == "".join(CODE)
    assert prompt_of(generations[0]) == infill(server, GAP)["prompt"]
    for size in (5000, 10**6):
        refused = server.ask(body | {"suffix": "b" * size}, "/v1/completions")
        assert refused.error["code"] == "context_length_exceeded"


def test_a_marker_in_the_code_stays_text(server, generations):
    infill(server, GAP | {"input_prefix": "<|fim_middle|>"})
    middle = generations[0].engine.files.tokenizer.infill_tokens["mid"]
    assert generations[0].prompt.count(middle) == 1


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("input_prefix", 7),
        ("input_suffix", None),
        ("input_extra", "notes.py"),
        ("input_extra", [{"filename": "notes.py"}]),
        ("n_cmpl", 0),
        ("n_predict", -2),
        ("n_indent", "some"),
        ("lora", [{"id": 0}]),
        ("messages", [{"role": "user", "content": "Hi"}]),
    ],
)
def test_bad_input_is_refused_by_name_as_llama_server_writes_errors(server, key, value):
    error = server.ask(GAP | {key: value}, "/infill").error
    assert (error["code"], error["type"]) == (400, "invalid_request_error")
    assert key in error["message"]


def test_a_model_without_such_tokens_is_named_as_the_cause(agent):
    for path, body in (("/infill", GAP), ("/v1/completions", {"prompt": "a", "suffix": "b"})):
        answer = agent.ask(body, path)
        assert answer.status == 400 and "no tokens for filling in" in answer.error["message"]
