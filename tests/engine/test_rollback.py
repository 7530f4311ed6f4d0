"""Recurrent models take guesses back inside llama.cpp where it can, and from a copy elsewhere."""

import random
from itertools import pairwise

import numpy as np
import pytest

from specdec_cli.backend import _recurrent
from specdec_cli.backend._context import Context
from specdec_cli.models.gguf._header import read_header
from tests.support import tiny_heads
from tests.support.engines import loaded
from tests.support.tiny_models import write_tiny_model

TEXT = random.Random(0).choices(range(256), k=90)


def write(folder, kind):
    if kind == "qwen35":
        return tiny_heads.qwen35(noise=5, head=False).write(folder / "m.gguf", "Q8_0")
    return write_tiny_model(folder / "m.gguf", kind, quant="Q8_0")


def rows_with_wrong_guesses(model, monkeypatch):
    """The rows that were kept, where each call began, and the copies through the host."""
    dice, rows, starts, copies = random.Random(0), [], [], []
    model.start(TEXT[:5])
    decode, save, length = model.context.decode, model.context.save, 6
    monkeypatch.setattr(model.context, "save", lambda **how: copies.append(1) or save(**how))
    monkeypatch.setattr(
        model.context,
        "decode",
        lambda tokens, at, rows: starts.append(at) or decode(tokens, at, rows),
    )
    while length < 70:
        right = dice.randint(0, 9)
        guesses = TEXT[length : length + right] + [TEXT[length + right] ^ 1] * dice.randint(0, 9)
        scored = model.score(TEXT[:length], guesses, len(guesses) + 1)
        rows += [row.copy() for _, row in zip(range(right + 1), scored, strict=False)]
        length += right + 1
    return rows, starts, copies


@pytest.mark.parametrize("kernels", ["native", "padded"])
@pytest.mark.parametrize("kind", ["qwen35", "hybrid-snapshots"])
def test_no_copy_and_no_replay_and_the_same_bits(tmp_path, monkeypatch, kind, kernels):
    path = write(tmp_path, kind)
    monkeypatch.setattr("specdec_cli.backend._context.rollback_states", lambda *_: 3)
    with loaded(path, path, threads=1, kernels=kernels) as generate:
        engine = generate.engine
        assert (max(engine.costs.by_size), engine.costs.replays) == (4, False)
        assert generate.models.target.calibration.batch_invariant == (kernels == "native")
        rows, starts, copies = rows_with_wrong_guesses(engine.target, monkeypatch)
        assert not copies
        assert all(earlier < later for earlier, later in pairwise(starts))
        (draft,) = engine.drafts.values()
        expected, _, copies = rows_with_wrong_guesses(draft, monkeypatch)
    assert copies
    assert np.array_equal(rows, expected)


def test_the_policy_counts_copies_and_replays_where_there_are_some(tmp_path, monkeypatch):
    monkeypatch.setattr("specdec_cli.backend._snapshots._copy_seconds", lambda context: (5, 3))
    with loaded(write(tmp_path, "hybrid"), threads=1, kernels="native") as generate:
        costs, calls = generate.engine.costs, generate.models.cost_curve()
    assert (costs.replays, costs.restore_seconds) == (True, 3)
    assert [costs.by_size[width] - calls[width] for width in (1, 2, 8)] == pytest.approx([0, 5, 5])


def test_calls_are_timed_with_the_states_that_they_keep(tmp_path, monkeypatch):
    kept, decode = set(), Context.decode

    def watched(context, *call, **rows):
        kept.add(context.largest_undoable)
        return decode(context, *call, **rows)

    monkeypatch.setattr(Context, "decode", watched)
    with loaded(write(tmp_path, "qwen35"), threads=1, kernels="native") as generate:
        assert kept == {generate.engine.target.context.largest_undoable} == {32}


def test_an_answer_that_ends_among_guesses_is_reused_from_disk(tmp_path):
    path = tiny_heads.qwen35(head=False).write(tmp_path / "m.gguf")
    prompt = tiny_heads.counting(300)
    values = {"threads": 1, "isolated": False, "cache": True, "draft_tokens": 20}
    with loaded(path, **values) as generate:
        answer = generate(prompt, stop=["t"]).tokens
        assert 0 < len(answer) < 1000
    with loaded(path, **values) as generate:
        again = generate([*prompt, *answer, 1, 2], max_tokens=1)
    assert again.cached_tokens == len(prompt) + len(answer) - 1


@pytest.mark.parametrize("kind", ["qwen35", "recurrent"])
def test_the_size_of_a_state_is_known_from_the_header(tmp_path, kind):
    path = write(tmp_path, kind)
    with loaded(path, threads=1) as generate:
        generate.engine.target.start([1, 2])
        real = Context.save(generate.engine.target.context).size
    assert _recurrent.state_bytes(read_header(path)) == pytest.approx(real, rel=0.02)


@pytest.mark.parametrize(("state", "states"), [(2**20, 31), (50e6, 5), (150e6, 3)])
def test_large_states_get_fewer_copies(tmp_path, monkeypatch, state, states):
    monkeypatch.setattr(_recurrent, "state_bytes", lambda file: state)
    assert _recurrent.rollback_states(read_header(write(tmp_path, "qwen35")), 32) == states
