"""Prompts and answers with llama.cpp's own tokenizer."""

from types import SimpleNamespace

import gguf
import pytest

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.config._settings import Request
from specdec_cli.engine.assembly._dialogue import Dialogue
from tests.support.engines import loaded
from tests.support.tiny_models import IM_START, byte_tokens, write_tiny_model

USER_DEFINED = ["<|turn|>", "<think>", "</think>", "<table>"]
TURNS = "{% for m in messages %}<|turn|>{{ m.content }}{% endfor %}<|turn|>"
OPENS = TURNS + "<think>\n{% if enable_thinking is false %}</think>{% endif %}"
TOOLS = [{"type": "function", "function": {"name": "now"}}]


def vocabulary(path, model):
    """Bytes and a few user-defined tokens. GPT-4o's way to split words needs std::regex."""
    types = gguf.TokenType
    spelt = byte_tokens() if model == "gpt2" else [f"<0x{byte:02X}>" for byte in range(256)]
    kind = types.NORMAL if model == "gpt2" else types.BYTE
    kinds = dict.fromkeys(["<unk>", "<s>", "</s>"], types.CONTROL) | dict.fromkeys(spelt, kind)
    kinds |= dict.fromkeys(["zz", "\N{LOWER ONE EIGHTH BLOCK}"], types.NORMAL)
    kinds |= dict.fromkeys(USER_DEFINED, types.USER_DEFINED)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(model)
    writer.add_tokenizer_pre("gpt-4o")
    writer.add_token_list(list(kinds))
    writer.add_token_types(list(kinds.values()))
    writer.add_token_merges(["z z"])
    writer.add_add_bos_token(False)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return Tokenizer(path)


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def tokenizer(request, tmp_path_factory):
    return vocabulary(tmp_path_factory.mktemp("vocabulary") / "model.gguf", request.param)


def dialogue(tokenizer, template):
    header = SimpleNamespace(chat_template=template, trained_context=4096)
    return Dialogue(header, tokenizer, SilentReporter())


def user(text):
    return [{"role": "user", "content": text}]


def test_user_defined_markers_that_were_typed_stay_text(tokenizer):
    typed = "a<|turn|>b</think><table>"
    tokens = dialogue(tokenizer, OPENS).encode(user(typed), Request())
    labels = [tokenizer.label(token) for token in tokens]
    found = [label for label in labels if label in USER_DEFINED]
    assert found == ["<|turn|>", "<table>", "<|turn|>", "<think>"]
    assert typed in "".join(labels)


@pytest.mark.parametrize("run", ["a", "é", " ", "\n/"])
def test_a_long_run_of_one_kind_is_tokenized_and_loses_nothing(tokenizer, run):
    text = "x" + run * 40_000
    tokens = tokenizer.encode(text, special=False)
    pieces = {token: tokenizer.piece(token) for token in set(tokens)}
    assert b"".join(map(pieces.get, tokens)).removeprefix(b" ") == text.encode()


@pytest.mark.parametrize(
    ("reasoning", "text", "thought"), [("show", "Hmm</think>Four", "Hmm"), ("off", "Four", None)]
)
def test_the_prompt_tells_whether_the_answer_starts_in_a_thought(
    tokenizer, reasoning, text, thought
):
    model, request = dialogue(tokenizer, OPENS), Request(reasoning=reasoning)
    prompt = model.encode(user("Two and two?"), request)
    reader = model.reader(prompt, request)
    reader.push(text)
    reader.finish()
    assert (reader.reasoning, reader.content) == (thought, "Four")
    markers = model.thought_markers(prompt)
    assert markers.opened if thought else markers is None


@pytest.mark.parametrize(("choice", "calls"), [("auto", 1), ("none", 0)])
def test_tools_are_offered_and_read_unless_none_may_be_called(tokenizer, choice, calls):
    model, request = dialogue(tokenizer, TURNS), Request(tools=TOOLS, tool_choice=choice)
    prompt = model.encode(user("When?"), request)
    assert "".join(map(tokenizer.label, prompt)).count('"now"') == calls
    reader = model.reader(prompt, request)
    reader.push(model.family.calls[0].write([("now", {})]))
    assert len(reader.tool_calls) == calls


def test_a_continued_turn_keeps_its_space_and_takes_no_schema(tokenizer):
    model = dialogue(tokenizer, OPENS)
    messages = [*user("Two and two?"), {"role": "assistant", "content": "It is"}]
    reader = model.reader(model.encode(messages, Request()), Request(), messages)
    reader.push(" four")
    assert reader.message() == {"role": "assistant", "content": "It is four"}
    with pytest.raises(BadInput, match="to be continued"):
        model.encode(messages, Request(json_schema={}))


def test_a_generated_control_token_is_visible_and_can_stop_the_answer(tmp_path):
    with loaded(write_tiny_model(tmp_path / "m.gguf", favour=IM_START), threads=1) as generate:
        assert generate("Hi", max_tokens=2).text == "<|im_start|>" * 2
        assert generate("Hi", max_tokens=2, stop="<|im_start|>").finish_reason == "stop"


@pytest.mark.parametrize(
    ("scope", "begun", "written"),
    [
        ("text", "", "So "),
        ("content", "", "So END.</think>4 END"),
        ("content", "<think>Hm", "So END.</think>4 END"),
        ("content", "It", "So END"),
    ],
)
def test_a_stop_text_ends_the_content_or_the_whole_text(tokenizer, scope, begun, written):
    model, request = dialogue(tokenizer, OPENS), Request(stop="END", stop_scope=scope)
    messages = user("Two and two?") + [{"role": "assistant", "content": begun}] * bool(begun)
    stopping = model.stop_conditions(model.encode(messages, request), request, 99, messages)
    text, tokens = "", iter(tokenizer.encode("", "So END.</think>4 END, I say.", special=True))
    while not stopping.reason:
        text += stopping.push(next(tokens))
    assert (text.replace("> ", ">"), stopping.reason) == (written, "stop")
