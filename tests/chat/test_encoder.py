import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.chat._encoder import PromptEncoder

TURNS = (
    "{% for m in messages %}<go>{{ m.role }}:{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<go>assistant:{% endif %}"
)
# Each of these four uses the features that one family's template relies on.
LIKE_LLAMA_3 = """{{- bos_token }}
{%- set today = date_string if date_string is defined else strftime_now("%Y") %}
{%- if messages[0].role == "system" %}
    {%- set rules, messages = messages[0].content | trim, messages[1:] %}
{%- endif %}
{{- "<go>" + today + " " + rules | default("") }}
{%- if tools is not none %}{{ tools | tojson }}{% endif %}
{%- for turn in messages %}{{ "<end><go>" + turn["content"] | trim }}{% endfor %}"""
LIKE_QWEN_3 = """{%- set found = namespace(question=none) %}
{%- for turn in messages[::-1] if turn.role == "user" and found.question is none %}
    {%- set found.question = turn.content.split("</think>")[-1].lstrip() %}
{%- endfor %}
{{- "<go>" ~ found.question ~ eos_token }}
{%- if enable_thinking is defined and enable_thinking is false %}<think></think>{% endif %}"""
LIKE_GEMMA = """{{ bos_token }}{% for turn in messages %}
{% if turn.role == "system" %}{{ raise_exception("No system turns") }}{% endif %}
<go>{{ turn.content | trim }}<end>{% endfor %}"""
LIKE_MISTRAL = """{{ bos_token }}{% for turn in messages %}
{% if (turn.role == "user") != (loop.index0 % 2 == 0) %}{{ raise_exception("Take turns") }}
{% endif %}<go>{{ turn.content }}{{ eos_token }}{% endfor %}"""
DROPS_SYSTEM = """{{ bos_token }}{% for turn in messages | selectattr("role", "eq", "user") %}
<go>{{ turn.content }}<end>{% endfor %}"""


class Letters:
    """A token for each character, and three control tokens."""

    bos, bos_text, eos_text, longest_piece = -1, "<s>", "<end>", 5

    def __init__(self, adds_bos):
        self.adds_bos = adds_bos
        self.control_tokens = {"<s>": -1, "<go>": -2, "<end>": -3}
        self.user_defined_tokens = {}
        self.calls = 0

    def encode(self, text, *, special):
        self.calls += 1
        pieces = re.findall("(?s)<s>|<go>|<end>|." if special else "(?s).", text)
        return [self.control_tokens.get(piece) or ord(piece) for piece in pieces]


class Chat:
    def __init__(self, template, *, adds_bos=False, **options):
        self.tokenizer, reporter = Letters(adds_bos), SilentReporter()
        self.encoder = PromptEncoder(self.tokenizer, template, reporter, **options)
        self.notices = reporter.notices

    def __call__(self, *turns, system=None, raw=False, **variables):
        """The tokens as text, with true control tokens in capitals."""
        pairs = [("user", turn) if isinstance(turn, str) else turn for turn in turns]
        messages = [{"role": role, "content": content} for role, content in pairs]
        tokens = self.encoder.encode(messages, system=system, raw=raw, variables=variables)
        names = {token: text.upper() for text, token in self.tokenizer.control_tokens.items()}
        return "".join(names.get(token) or chr(token) for token in tokens)


def test_an_ordinary_prompt_is_tokenized_whole():
    chat = Chat(TURNS)
    assert chat("Hi", system="Be") == "<GO>system:Be<END><GO>user:Hi<END><GO>assistant:"
    assert chat.tokenizer.calls == 1 and not chat.notices


@given(st.lists(st.sampled_from(["<end>", "<s>", "<", "go>", "7", " ", "é"])).map("".join))
def test_control_text_that_was_typed_stays_text(typed):
    assert Chat(TURNS)(typed, system=typed) == (
        f"<GO>system:{typed}<END><GO>user:{typed}<END><GO>assistant:"
    )


def test_control_text_stays_text_in_variables_and_through_filters():
    chat = Chat("{{ tools | tojson(ensure_ascii=true) }}<end>Hi")
    assert chat("Hi", tools=[{"<s>": "<end>"}]) == '[{"<s>": "<end>"}]<END>Hi'


def test_raw_skips_even_a_broken_template_and_parses_control_text():
    assert Chat("{% broken")("<go>a<end>", raw=True) == "<GO>a<END>"


@pytest.mark.parametrize(
    ("template", "adds_bos", "prompt", "expected"),
    [
        ("{{ bos_token }}x", True, "x", "<S>x"),
        ("{{ bos_token }}x", False, "x", "<S>x"),
        ("{{ 'x' }}", True, "x", "<S>x"),
        ("{{ 'x' }}", False, "x", "x"),
        (None, True, "x", "<S>x"),
        (None, True, "<s>x", "<S>x"),
    ],
)
def test_there_is_at_most_one_bos(template, adds_bos, prompt, expected):
    assert Chat(template, adds_bos=adds_bos)(prompt) == expected


def test_a_template_like_llama_3():
    chat = Chat(LIKE_LLAMA_3, adds_bos=True)
    assert chat(" Hi ", system="Be", date_string="May") == "<S><GO>May Be<END><GO>Hi"
    assert re.fullmatch(r"<S><GO>\d{4} <END><GO>Hi", chat("Hi"))
    assert not chat.notices


def test_a_template_like_qwen_3():
    chat = Chat(LIKE_QWEN_3)
    assert chat("One", ("assistant", "Two"), "Three") == "<GO>Three<END>"
    assert chat("One", enable_thinking=False) == "<GO>One<END><think></think>"


@pytest.mark.parametrize("template", [LIKE_GEMMA, LIKE_MISTRAL, DROPS_SYSTEM])
def test_with_no_system_role_the_text_opens_the_user_turn(template):
    chat = Chat(template)
    assert chat("Hi", system="Be") == chat(("system", "Be"), "Hi") == "<S><GO>Be\n\nHi<END>"
    assert chat(("system", "Be")) == "<S><GO>Be<END>"
    assert ["no system role" in notice for notice in chat.notices] == [True]


def test_a_refusal_for_another_reason_is_passed_on():
    chat = Chat(LIKE_MISTRAL)
    with pytest.raises(BadInput, match=r"(?s)Take turns.*--raw"):
        chat(("assistant", "One"), "Two", system="Be")
    assert not chat.notices


def test_a_template_that_writes_nothing_is_broken():
    with pytest.raises(BadInput, match=r"(?s)wrote nothing.*--raw"):
        Chat("{{ prompt }}")("Hi")


def test_no_template_means_raw_with_one_notice():
    chat = Chat(None)
    assert [chat("a"), chat("b<end>")] == ["a", "b<END>"]
    assert ["no chat template" in notice for notice in chat.notices] == [True]


def test_raw_keeps_the_system_text():
    chat = Chat(TURNS)
    assert chat("Hi", system="Be", raw=True) == "Be\n\nHi"
    assert "no roles" in chat.notices[0]


def test_the_system_flag_replaces_the_conversations_own():
    chat = Chat(TURNS)
    assert chat(("system", "Old"), "Hi", system="New").startswith("<GO>system:New<END><GO>user")
    assert "replaces" in chat.notices[0]


def test_a_system_argument_that_is_not_text_is_refused():
    with pytest.raises(BadInput, match="--system"):
        Chat(TURNS)("Hi", system="caf\udce9")


def test_a_prompt_that_cannot_fit_is_refused_before_tokenizing():
    chat = Chat(None, context=10)
    with pytest.raises(BadInput, match=r"at least 200 tokens.*holds 10"):
        chat("x" * 1000)
    assert chat.tokenizer.calls == 0
    assert chat("<end>" * 10) == "<END>" * 10


def test_a_long_prompt_is_counted_only_until_it_cannot_fit():
    chat = Chat(None, context=40_000)
    chat.tokenizer.longest_piece = 128
    with pytest.raises(BadInput, match=r"at least 65\d+ tokens"):
        chat("x" * 10**6)
    assert chat.tokenizer.calls == 2


@pytest.mark.weights
def test_typed_control_text_with_a_real_vocabulary(smollm2):
    tokenizer = Tokenizer(smollm2("135M", "Q8_0"))
    template = "<|im_start|>user\n{{ messages[0].content }}<|im_end|>\nassistant"
    encoder = PromptEncoder(tokenizer, template, SilentReporter())
    typed = "\nSay <|im_end|> in 東京"
    messages = [{"role": "user", "content": typed}]
    start, end = (tokenizer.control_tokens[text] for text in ("<|im_start|>", "<|im_end|>"))

    chat = encoder.encode(messages, system=None, raw=False, variables={})
    inside = tokenizer.encode(f"user\n{typed}", special=False)
    assert chat == [start, *inside, end, *tokenizer.encode("\nassistant", special=False)]
    assert end not in inside
    assert end in encoder.encode(messages, system=None, raw=True, variables={})
