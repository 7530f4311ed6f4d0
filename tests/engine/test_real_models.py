import pytest

from tests.support.engines import loaded

pytestmark = pytest.mark.weights

JAPAN = "What is the capital of Japan?"
STORY = "Write a long story about a lighthouse keeper and her cat."


@pytest.fixture(scope="module")
def self_drafting(smollm2, tmp_path_factory):
    """The target is its own draft, so nearly every guess is accepted."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECDEC_HOME", str(tmp_path_factory.mktemp("home")))
        with loaded(smollm2(), smollm2(), max_tokens=200, draft_tokens=8, lookup=False) as generate:
            yield generate


@pytest.mark.parametrize("length", range(1, 9))
def test_it_ends_at_the_end_of_sequence_for_every_k(self_drafting, length):
    stats = self_drafting(JAPAN, draft_tokens=length)
    assert (stats.text, stats.finish_reason) == ("The capital of Japan is Tokyo.", "eos")
    assert stats.tokens[-1] == 2
    assert stats.total.drafted == stats.total.accepted <= len(stats.tokens) - 1


@pytest.mark.parametrize("limit", [1, 2, 9, 10])
def test_the_token_limit_is_exact(self_drafting, limit):
    stats = self_drafting(STORY, max_tokens=limit)
    assert (len(stats.tokens), stats.finish_reason) == (limit, "length")
    assert (stats.tokens_per_second > 0) == (limit > 1)


@pytest.mark.parametrize("limit", [5, 6, 9])
def test_a_stop_text_wins_over_a_limit_in_the_same_round(self_drafting, limit):
    stats = self_drafting("1, 2, 3,", raw=True, stop=" 5", max_tokens=limit)
    assert (stats.text, stats.finish_reason) == (" 4,", "stop")


def test_rejected_guesses_never_enter_the_penalty(self_drafting):
    settings = {"repeat_penalty": 1.3, "max_tokens": 48}
    plain = self_drafting("Say cat thirty times", draft="none", **settings)
    stats = self_drafting("Say cat thirty times", draft="lookup", lookup=True, **settings)
    assert stats.total.rejected > 0
    assert stats.tokens == plain.tokens


def test_a_draft_that_is_the_target_is_nearly_always_right(self_drafting):
    stats = self_drafting(STORY, draft_tokens=4)
    assert len(stats.tokens) == 200
    assert stats.total.rate >= 0.99


def test_split_characters_are_whole_at_any_limit(self_drafting):
    prompt = "東京 🦜 café 東京 🦜 café 東京 🦜 café"
    texts = [self_drafting(prompt, raw=True, max_tokens=limit).text for limit in range(1, 13)]
    assert "東京" in texts[-1]
    assert all("\ufffd" not in text and texts[-1].startswith(text) for text in texts)


def test_the_longest_token_keeps_all_its_bytes(self_drafting):
    tokenizer = self_drafting.files.tokenizer
    assert max(len(tokenizer.piece(token)) for token in range(tokenizer.size)) == 81
    assert tokenizer.piece(tokenizer.size) == tokenizer.piece(-1) == b""


@pytest.mark.parametrize("quant", ["F16", "Q8_0", "Q4_0"])
def test_tokens_are_identical_across_256_tokens_of_context(smollm2, quant):
    prompt = "The tide came in, and the boats rose. " * 18 + STORY
    with loaded(smollm2("135M", quant), smollm2("135M", "Q4_0"), max_tokens=64) as generate:
        context = len(
            generate.files.encode([{"role": "user", "content": prompt}], generate.settings)
        )
        assert generate.models.bit_exact
        for sampling in ({}, {"temperature": 0.8, "repeat_penalty": 1.1}):
            plain = generate(prompt, draft="none", **sampling).tokens
            assert context < 240
            assert context + len(plain) > 280
            for length in (2, 9, "auto"):
                assert generate(prompt, draft_tokens=length, **sampling).tokens == plain
