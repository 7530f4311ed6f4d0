"""Tiny generated models on real llama.cpp: on the CPU, and on any accelerator that is present."""

import pytest

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._context import CHUNK
from specdec_cli.backend.placement import _devices
from tests.support.engines import loaded
from tests.support.tiny_models import ARCHITECTURES, EOS, SECOND_END, write_tiny_model

PROMPT = [(7 * index) % 251 for index in range(220)]
SAMPLED = {"temperature": 0.9, "repeat_penalty": 1.2, "top_k": 40}
no_gpu = pytest.mark.skipif(not _devices.accelerators(), reason="this build sees no accelerator")
DEVICES = ["cpu", pytest.param("auto", marks=[pytest.mark.accelerator, no_gpu], id="accelerator")]


@pytest.fixture
def tiny(tmp_path):
    return lambda name, *kind, **more: write_tiny_model(tmp_path / f"{name}.gguf", *kind, **more)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("quant", ["F16", "Q8_0"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_speculation_with_rejections_changes_no_token(tiny, architecture, quant, device):
    target = tiny("target", architecture, quant=quant)
    draft = tiny("draft", architecture, quant=quant, noise=0.1)
    with loaded(target, draft, device=device, threads=1, max_tokens=90) as generate:
        assert generate.models.bit_exact
        assert (generate.models.describe()["device"] == "cpu") == (device == "cpu")
        for sampling in ({}, SAMPLED):
            plain = generate(PROMPT, draft="none", **sampling)
            assert generate(PROMPT, **sampling).tokens == plain.tokens
            for length in (1, 4, 20):
                stats = generate(PROMPT, draft_tokens=length, **sampling)
                assert stats.tokens == plain.tokens
            assert stats.total.accepted > 0
            assert stats.total.rejected > 0


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_draft_rolls_back_to_the_right_state(tiny, architecture):
    """The target would hide a draft's wrong state, so the draft is driven by hand."""
    model = tiny("model", architecture, quant="Q8_0")
    with loaded(model, model, threads=1, max_tokens=200, **SAMPLED) as generate:
        plain = generate(PROMPT, draft="none").tokens
        draft = generate.engine.drafts[generate.settings.draft]
        target = generate.engine.target
        for each in (draft, target):
            each.start(PROMPT)
        for length in range(1, 60, 3):
            tokens = PROMPT + plain[:length]
            for ahead in range(1, 5):
                list(draft.score(tokens, [*plain[length : length + 1], 9, 9, 9][:ahead], 1))
            following = PROMPT + plain[: length + 2]
            assert (
                next(draft.score(following, [], 1)) == next(target.score(following, [], 1))
            ).all()


@pytest.mark.parametrize("accept", ["exact", "rejection", "threshold"])
@pytest.mark.parametrize(("target_padding", "draft_padding"), [(128, 0), (0, 128)])
def test_padded_vocabularies(tiny, accept, target_padding, draft_padding):
    target = tiny("target", extra_vocab=target_padding)
    draft = tiny("draft", extra_vocab=draft_padding, noise=0.1)
    with loaded(target, draft, threads=1, max_tokens=60, draft_tokens=3, **SAMPLED) as generate:
        stats = generate("Hello", accept=accept)
        assert stats.total.accepted > 10
        assert generate("Hello", accept=accept).tokens == stats.tokens
        assert accept != "exact" or stats.tokens == generate("Hello", draft="none").tokens


def test_a_target_may_pick_a_token_that_its_draft_lacks(tiny):
    target = tiny("target", extra_vocab=128, favour=300)
    with loaded(target, tiny("draft"), threads=1, max_tokens=9, draft_tokens=2) as generate:
        assert generate("Hello").tokens == [300] * 9


@pytest.mark.parametrize("end", [EOS, SECOND_END])
def test_every_end_token_ends(tiny, end):
    with loaded(tiny("model", second_end=True, favour=end), threads=1) as generate:
        stats = generate("Hello")
    assert (stats.tokens, stats.text, stats.finish_reason) == ([end], "", "eos")


@pytest.mark.parametrize("length", [1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK])
def test_prompts_around_a_batch(tiny, length):
    prompt, draft = (PROMPT * 8)[:length], tiny("draft", noise=0.1)
    with loaded(tiny("target"), draft, longest_prompt=length, threads=1, max_tokens=12) as generate:
        plain = generate(prompt, draft="none").tokens
        assert len(plain) == 12
        assert generate(prompt, draft_tokens=4).tokens == generate(prompt).tokens == plain


def test_the_context_size_changes_no_token(tiny):
    model, outputs = tiny("model", quant="Q8_0"), []
    for ctx in (300, 512, 2000):
        with loaded(model, longest_prompt=220, ctx=ctx, threads=1, max_tokens=70) as generate:
            outputs.append(generate(PROMPT, **SAMPLED).tokens)
    assert outputs[0] == outputs[1] == outputs[2]


def test_the_draft_shrinks_towards_the_context_limit(tiny):
    model = tiny("model")
    with loaded(model, model, longest_prompt=250, ctx=256, draft_tokens=8, threads=1) as generate:
        stats = generate((PROMPT * 2)[:250], lookup=False)
    assert (len(stats.tokens), stats.total.drafted, stats.finish_reason) == (6, 4, "context")


@pytest.mark.parametrize(("ctx", "length"), [(100, 300), (None, 600)])
def test_an_oversized_prompt_is_refused_with_both_sizes(tiny, specdec_home, ctx, length):
    model = tiny("model", trained_context=512)
    sizes = f"{length}.*{ctx or 512}"
    with pytest.raises(BadInput, match=sizes), loaded(model, longest_prompt=length, ctx=ctx):
        pass
    assert not specdec_home.exists(), "it was calibrated first"


def test_a_short_sighted_draft_is_left_behind_with_one_notice(tiny):
    reporter, draft = SilentReporter(), tiny("draft", trained_context=240, quant="Q8_0")
    with loaded(tiny("target"), draft, reporter=reporter, threads=1, max_tokens=60) as generate:
        assert generate(PROMPT, draft_tokens=4).tokens == generate(PROMPT, draft="none").tokens
    assert ["trained for 240" in notice for notice in reporter.notices] == [True]


def test_a_draft_may_be_larger_and_its_template_never_matters(tiny):
    reporter, draft = SilentReporter(), tiny("draft", chat_template="{% broken")
    target = tiny("target", quant="Q8_0")
    with loaded(target, draft, reporter=reporter, threads=1, max_tokens=9) as generate:
        assert generate("Hello", draft_tokens=2).total.drafted
    assert ["larger than the target" in notice for notice in reporter.notices] == [True]
