"""Heads guess as their weights say. Equal tokens cannot show that: a miswired head gives them."""

import random

import numpy as np
import pytest

from specdec_cli.backend._context import CHUNK
from specdec_cli.backend.heads._head import Head
from specdec_cli.decoding._acceptance import Exact
from tests.support import tiny_heads
from tests.support.engines import loaded
from tests.support.tiny_heads import KINDS, counting, write_pair

ALONE = {"threads": 1, "lookup": False, "draft_tokens": 5, "max_tokens": 60, "longest_prompt": 1}


def accepted(stats):
    return stats.total.accepted / stats.total.drafted


def one_position_late(monkeypatch):
    consume, heard = Head.consume, {}

    def late(head, text, states):
        positions = range(len(text) - len(states), len(text))
        heard.update(zip(positions, states, strict=True))
        consume(head, text, np.stack([heard.get(at - 1, 0 * states[0]) for at in positions]))

    monkeypatch.setattr(Head, "consume", late)


@pytest.mark.parametrize("kind", KINDS)
def test_a_head_built_to_be_right_is_accepted_unless_it_is_one_off(tmp_path, monkeypatch, kind):
    with loaded(*write_pair(tmp_path, kind), **ALONE) as generate:
        right = generate(counting(40))
        one_position_late(monkeypatch)
        late = generate(counting(40))
    assert right.tokens == late.tokens == counting(100)[40:]
    assert right.total.drafted > 45
    assert accepted(right) == 1
    assert accepted(late) < 0.1


@pytest.mark.parametrize("kind", ["mtp", "assistant", "eagle3", "dflash"])
def test_a_head_that_followed_a_whole_session_guesses_as_a_fresh_one(tmp_path, monkeypatch, kind):
    """With every layer awake, each cell of its cache has a say: stale or missing ones show."""
    rows, propose = {}, Exact.propose

    def recorded(rule, logits, history, start):
        rows.setdefault((tuple(history), start), []).append(logits.copy())
        return propose(rule, logits, history, start)

    monkeypatch.setattr(Exact, "propose", recorded)
    dice, pair = random.Random(0), write_pair(tmp_path, kind, noise=1.5)
    values = ALONE | {"kernels": "native", "max_tokens": 24, "temperature": 1.5}
    with loaded(*pair, isolated=False, **values) as generate:
        history, rejections = [], 0
        for more in (30, CHUNK - 80, CHUNK + 30):  # The context grows in the last two turns.
            history += dice.choices(range(256), k=more)
            rows.clear()
            stats = generate(history)
            history += stats.tokens
            rejections += stats.total.drafted - stats.total.accepted
        assert stats.cached_tokens > CHUNK - 80
        assert rejections
        text, start = [key for key in rows if len(key[0]) == key[1]][-1]
        generate.engine.clear()
        generate(list(text[:-1]), seed=generate.settings.seed, max_tokens=3)
    followed, fresh = rows[text, start]
    np.testing.assert_allclose(followed, fresh, atol=1e-4)


@pytest.mark.parametrize("kind", ["mtp", "assistant", "eagle3", "dflash"])
def test_a_head_goes_on_after_text_that_it_did_not_see(tmp_path, kind):
    pair, values = write_pair(tmp_path, kind), ALONE | {"isolated": False, "cache": True}
    with loaded(*pair, **values) as generate:
        generate(counting(200), draft="none")
        after_plain = generate(counting(300))
    with loaded(*pair, **values) as generate:
        from_disk = generate(counting(360), max_tokens=200)
    assert after_plain.cached_tokens > 250
    assert accepted(after_plain) == 1
    assert from_disk.cached_tokens > 350
    assert from_disk.tokens == counting(560)[360:]
    assert from_disk.total.accepted > 140  # DFlash must first see 16 tokens.


@pytest.mark.parametrize("make", [tiny_heads.eagle3, tiny_heads.dflash])
def test_a_head_with_a_smaller_vocabulary_guesses_within_it(tmp_path, make):
    target, head, known = tiny_heads.llama(), make(), np.arange(255, 15, -1)
    head.tensors |= {"d2t": known, "output": target.tensors["output"][known]}
    pair = target.write(tmp_path / "target.gguf"), head.write(tmp_path / "head.gguf")
    with loaded(*pair, **ALONE) as generate:
        rounds = list(generate.engine.generate(counting(40), generate.settings.request))
    rejected = [each.rejection.token for each in rounds if each.rejection]
    assert rejected
    assert all(token < 16 for token in rejected)
    assert all(guess.token in known for each in rounds for guess in each.guesses)


def test_eagle3_may_read_the_target_s_output(tmp_path):
    target = tiny_heads.qwen35(head=False).write(tmp_path / "target.gguf")
    head = tiny_heads.eagle3(layers=(tiny_heads.LAYERS, 1, 2)).write(tmp_path / "head.gguf")
    with loaded(target, head, **ALONE) as generate:
        assert accepted(generate(counting(40))) == 1
