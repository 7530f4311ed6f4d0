from dataclasses import replace

import pytest
from gguf import TokenType

from specdec_cli._errors import BadInput
from specdec_cli.config._pairs import check_pair
from specdec_cli.config._profiles import save_profile
from specdec_cli.models.gguf._header import read_header
from tests.support.tiny_models import write_tiny_model

pytestmark = pytest.mark.usefixtures("hub")  # for its empty cache


@pytest.fixture
def other(tmp_path):
    return read_header(write_tiny_model(tmp_path / "other.gguf", tokenizer="other"))


@pytest.mark.parametrize("padding", [128, 300])
def test_padding_on_either_side_pairs(tmp_path, tiny, padding):
    padded = read_header(write_tiny_model(tmp_path / "m.gguf", "recurrent", extra_vocab=padding))
    assert check_pair(read_header(tiny), padded) is None
    assert check_pair(padded, read_header(tiny)) is None


def test_the_first_token_that_differs_is_shown(tiny, other):
    with pytest.raises(BadInput, match="token 260 is 'Ġt' in the target and 'Ġa' in the draft"):
        check_pair(read_header(tiny), other)


def renamed(header, ids):
    tokens = [b"<%d>" % i if i in ids else token for i, token in enumerate(header.tokens)]
    return replace(header, name="tuned", tokens=tuple(tokens))


def test_renamed_special_tokens_pair_with_a_notice(tiny):
    draft = read_header(tiny)
    kinds = draft.metadata["tokenizer.ggml.token_type"]
    control = [index for index, kind in enumerate(kinds) if kind == TokenType.CONTROL][:2]
    notice = check_pair(renamed(draft, control), draft)
    assert f"differ in 2 tokens (token {control[0]} is '<{control[0]}>' in the target" in notice


def test_a_few_ordinary_tokens_may_differ_in_a_large_vocabulary(tiny):
    draft = replace(read_header(tiny), tokens=tuple(b"w%d" % i for i in range(50_000)))
    assert "differ in 100 tokens" in check_pair(renamed(draft, range(900, 1000)), draft)
    with pytest.raises(BadInput, match="token 900 is"):
        check_pair(renamed(draft, range(900, 1001)), draft)


def test_many_more_real_tokens_are_another_vocabulary(tiny):
    target = read_header(tiny)
    with pytest.raises(BadInput, match="264 tokens and the draft 393"):
        check_pair(target, replace(target, tokens=target.tokens + (b"word",) * 129))


def test_a_draft_on_disk_is_suggested_only_if_it_fits(tiny, other):
    save_profile("a-misfit", {"draft": str(other.path)}, "")
    save_profile("b-fit", {"draft": str(tiny)}, "")
    with pytest.raises(BadInput) as refusal:
        check_pair(read_header(tiny), other)
    assert f"b-fit fits. Use --draft {tiny}," in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("Qwen3-32B-Q4_K_M", "--draft Qwen/Qwen3-0.6B-GGUF:Q8_0"),
        ("Llama-3.1-70B-Instruct", "--draft bartowski/Llama-3.2-1B"),
        ("gemma-4-12B-it-Q8_0", "--draft ggml-org/gemma-4-12B-it-GGUF/mtp-"),
        ("gemma-4-31B-it-Q8_0", "smaller model of the target's family"),
        ("Qwen3.5-9B", "smaller model of the target's family"),
    ],
)
def test_a_shipped_draft_is_suggested_by_family(tiny, other, name, advice):
    with pytest.raises(BadInput, match=advice):
        check_pair(replace(read_header(tiny), name=name), other)
