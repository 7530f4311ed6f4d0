from dataclasses import replace

import pytest
from gguf import TokenType

from specdec_cli.models.gguf._header import read_header
from specdec_cli.models.gguf._pairing import difference, shares_tokenizer, slight_difference
from tests.support.tiny_models import write_tiny_model


@pytest.mark.parametrize("padding", [128, 300])
def test_padding_on_either_side_is_the_same_tokenizer(tmp_path, tiny, padding):
    padded = read_header(write_tiny_model(tmp_path / "m.gguf", "recurrent", extra_vocab=padding))
    assert shares_tokenizer(read_header(tiny), padded)
    assert shares_tokenizer(padded, read_header(tiny))
    assert slight_difference(padded, read_header(tiny)) is None


def test_the_first_token_that_differs_is_shown(tiny, tmp_path):
    other = read_header(write_tiny_model(tmp_path / "other.gguf", tokenizer="other"))
    assert not shares_tokenizer(read_header(tiny), other)
    expected = "token 260 is 'Ġt' in the target and 'Ġa' in the draft"
    assert difference(read_header(tiny), other) == expected


def renamed(header, ids):
    tokens = [b"<%d>" % i if i in ids else token for i, token in enumerate(header.tokens)]
    return replace(header, name="tuned", tokens=tuple(tokens))


def test_renamed_special_tokens_are_a_slight_difference(tiny):
    draft = read_header(tiny)
    kinds = draft.metadata["tokenizer.ggml.token_type"]
    control = [index for index, kind in enumerate(kinds) if kind == TokenType.CONTROL][:2]
    assert shares_tokenizer(renamed(draft, control), draft)
    slight = slight_difference(renamed(draft, control), draft)
    assert slight.startswith(f"2 tokens (token {control[0]} is '<{control[0]}>' in the target")


def test_a_few_ordinary_tokens_may_differ_in_a_large_vocabulary(tiny):
    draft = replace(read_header(tiny), tokens=tuple(b"w%d" % i for i in range(50_000)))
    assert shares_tokenizer(renamed(draft, range(900, 1000)), draft)
    assert not shares_tokenizer(renamed(draft, range(900, 1001)), draft)


def test_many_more_real_tokens_are_another_vocabulary(tiny):
    target = read_header(tiny)
    longer = replace(target, tokens=target.tokens + (b"word",) * 129)
    assert "264 tokens and the draft 393" in difference(target, longer)
