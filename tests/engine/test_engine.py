"""Whatever an engine did before, it answers as a fresh one does."""

import random
from itertools import islice
from threading import Event

import numpy as np
import pytest

from specdec_cli._errors import Cancelled
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend import _library, _state_store
from specdec_cli.backend._context import CHUNK, Context
from tests.support.engines import loaded
from tests.support.tiny_models import write_tiny_model

KINDS = ["llama", "sliding-window", "recurrent", "hybrid", "hybrid-snapshots"]
SMALL = {"threads": 1, "max_tokens": 12, "temperature": 0.9, "longest_prompt": 1}


def text(dice, length):
    return [dice.randrange(256) for _ in range(length)]


def pair(folder, kind):
    return [
        write_tiny_model(folder / f"{noise}.gguf", kind, quant="Q8_0", noise=noise)
        for noise in (0, 0.1)
    ]


def assert_as_fresh(generate, fresh, prompt, **changes):
    """Tokens can agree by luck, so the logits after the prompt are compared too."""
    stats = generate(prompt, **changes)
    fresh.engine.clear()
    assert stats.tokens == fresh(prompt, **changes | {"draft": "none"}).tokens
    rows = [each.engine.target.start(prompt)[0] for each in (generate, fresh)]
    assert np.array_equal(*rows)
    return stats


def cancel_in_the_prompt(generate, prompt, monkeypatch):
    """The event is set once llama.cpp has begun the call, so that its abort path runs."""
    cancel, run = Event(), Context._run
    with monkeypatch.context() as patch, pytest.raises(Cancelled):
        patch.setattr(Context, "_run", lambda self: cancel.set() or run(self))
        list(generate.engine.generate(prompt, generate.settings.request, cancel=cancel))


@pytest.mark.parametrize("kernels", ["native", "flash"])
@pytest.mark.parametrize("kind", KINDS)
def test_random_histories_change_no_token(tmp_path, monkeypatch, kind, kernels):
    dice, (target, draft) = random.Random(f"{kind} {kernels}"), pair(tmp_path, kind)
    with (
        loaded(target, draft, isolated=False, kernels=kernels, **SMALL) as generate,
        loaded(target, kernels=kernels, **SMALL | {"longest_prompt": 2000}) as fresh,
    ):
        history, cached = text(dice, 300), 0
        steps = ["more", "edit", "undo", "again", "cancel", "leave", "more"] * 2
        for step in dice.sample(steps, len(steps)):
            if step == "edit":
                history[dice.randrange(len(history) // 2, len(history))] ^= 1
            elif step == "undo":
                history = history[: -dice.randint(1, 60)]
            elif step == "cancel":
                cancel_in_the_prompt(generate, history + text(dice, 90), monkeypatch)
            elif step == "leave":
                list(islice(generate.engine.generate(history, generate.settings.request), 3))
            elif step == "more":
                history += text(dice, dice.randint(100, 300))
            stats = assert_as_fresh(generate, fresh, history, draft_tokens=dice.choice([3, "auto"]))
            cached += stats.cached_tokens
            if step != "again":
                history = history + stats.tokens + text(dice, 3)
        assert generate.engine.target.context.size > CHUNK
    assert cached >= CHUNK


@pytest.mark.parametrize("kind", KINDS)
def test_a_follow_up_reads_only_what_is_new_even_after_growing(tmp_path, kind):
    dice = random.Random(0)
    with loaded(pair(tmp_path, kind)[0], isolated=False, **SMALL) as generate:
        prompt = text(dice, 450)
        answer = generate(prompt).tokens
        assert generate(prompt + answer + text(dice, 200)).cached_tokens >= 450


@pytest.mark.parametrize("kernels", ["native", "flash"])
@pytest.mark.parametrize("kind", ["llama", "sliding-window", "hybrid"])
def test_the_context_grows_in_the_middle_of_an_answer(tmp_path, monkeypatch, kind, kernels):
    monkeypatch.setattr("specdec_cli.engine.cache._contexts.USUAL_ANSWER", 1)
    (target, draft), prompt = pair(tmp_path, kind), text(random.Random(0), 460)
    values = SMALL | {"kernels": kernels, "max_tokens": 70}
    with (
        loaded(target, draft, isolated=False, **values) as generate,
        loaded(target, **values | {"longest_prompt": 900}) as fresh,
    ):
        assert_as_fresh(generate, fresh, prompt, draft_tokens=3)


def test_the_past_does_not_steer_the_rules_whose_tokens_depend_on_guesses(tmp_path):
    dice, values = random.Random(0), {"accept": "rejection", "draft_tokens": 3, "max_tokens": 40}
    prompt = text(dice, 50)
    with loaded(*pair(tmp_path, "llama"), isolated=False, **SMALL | values) as generate:
        first = generate(prompt).tokens
        generate(prompt + text(dice, 40))
        assert generate(prompt).tokens == first


def test_ctrl_c_in_a_long_call_leaves_a_session_that_works(tmp_path, monkeypatch):
    prompt, wait = text(random.Random(0), 400), _library.wait

    def interrupted(outcomes, seconds):
        monkeypatch.setattr(_library, "wait", wait)
        raise KeyboardInterrupt

    with loaded(pair(tmp_path, "hybrid")[0], isolated=False, **SMALL) as generate:
        expected = generate(prompt).tokens
        generate.engine.clear()
        monkeypatch.setattr(_library, "wait", interrupted)
        monkeypatch.setattr(_library, "_STOPPING_SECONDS", 60)
        monkeypatch.setattr(Context, "_run", slow(Context._run))
        with pytest.raises(KeyboardInterrupt):
            generate(prompt)
        assert _library.safe_to_free()
        assert generate(prompt).tokens == expected


def slow(run):
    return lambda self: Event().wait(0.05) or run(self)


def from_disk(target, prompt, reporter=None, **values):
    with loaded(
        target, isolated=False, cache=True, reporter=reporter, **SMALL | values
    ) as generate:
        return generate(prompt)


@pytest.mark.parametrize("kernels", ["native", "flash"])
@pytest.mark.parametrize("kind", ["llama", "sliding-window", "hybrid"])
def test_the_disk_cache_serves_a_follow_up_and_another_question(tmp_path, kind, kernels):
    dice, (target, draft) = random.Random(0), pair(tmp_path, kind)
    document, reporter = text(dice, 600), SilentReporter()
    first = document + text(dice, 9)
    answer = from_disk(target, first, reporter, kernels=kernels).tokens
    portable = kernels == "native" or kind != "sliding-window"
    assert len(reporter.notices) == (not portable)
    values = SMALL | {"kernels": kernels}
    with loaded(target, **values) as fresh:
        for prompt in (first + answer + text(dice, 9), document + text(dice, 9)):
            with loaded(target, draft, isolated=False, cache=True, **values) as generate:
                cached = assert_as_fresh(generate, fresh, prompt).cached_tokens
            assert cached >= CHUNK if portable else cached == 0


@pytest.fixture
def stored(tmp_path):
    target, prompt = pair(tmp_path, "llama")[0], text(random.Random(0), 100)
    tokens = from_disk(target, prompt).tokens
    (entry,) = _state_store.folder().iterdir()
    return target, prompt, tokens, entry


@pytest.mark.parametrize("place", [0, 5, 9, 16, 30, 2000, -1, "cut", "empty"])
def test_a_damaged_entry_is_a_miss(stored, place):
    target, prompt, tokens, entry = stored
    content = bytearray(entry.read_bytes())
    if isinstance(place, int):
        content[place] ^= 0x41
    entry.write_bytes({"cut": content[:-99], "empty": b""}.get(place, content))
    stats = from_disk(target, prompt)
    assert (stats.cached_tokens, stats.tokens) == (0, tokens)
    assert from_disk(target, prompt).cached_tokens == 99


def test_only_the_owner_can_read_an_entry(stored):
    assert [path.stat().st_mode & 0o777 for path in (stored[-1], stored[-1].parent)] == [
        0o600,
        0o700,
    ]


def test_other_weights_in_the_same_file_miss(stored):
    target, prompt, _, _ = stored
    with target.open("r+b") as file:
        file.seek(-5000, 2)
        file.write(b"\1")
    assert from_disk(target, prompt).cached_tokens == 0


def test_the_least_recently_used_entries_go_first(stored):
    target, prompt, _, entry = stored
    size = {"cache_size": 2.5 * entry.stat().st_size / 1e9}
    others = [text(random.Random(seed), 100) for seed in (1, 2)]
    for each in (others[0], prompt, others[1]):
        from_disk(target, each, **size)
    assert len(list(entry.parent.iterdir())) == 2
    assert [from_disk(target, each, **size).cached_tokens for each in (prompt, others[0])] == [
        99,
        0,
    ]


def test_a_cache_that_cannot_be_written_gets_a_notice(tmp_path, specdec_home):
    specdec_home.mkdir()
    _state_store.folder().write_text("A file where the folder should be defeats even root.")
    reporter = SilentReporter()
    assert from_disk(pair(tmp_path, "llama")[0], [1] * 100, reporter).tokens
    assert ["cannot be written" in notice for notice in reporter.notices] == [True]
