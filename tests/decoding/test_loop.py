import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli.decoding._acceptance import Exact, Threshold, rule_named
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import CostAware, FixedLength, NoGuesses
from tests.support.table_models import (
    Scripted,
    TableModel,
    curve_of,
    model_drafter,
    random_table,
    run,
    similar_table,
)

samplers = st.builds(
    Sampler,
    temperature=st.sampled_from([0, 0.3, 1, 4]),
    top_k=st.integers(0, 4),
    top_p=st.sampled_from([1, 0.9, 0.3]),
    min_p=st.sampled_from([0, 0.2]),
    repeat_penalty=st.sampled_from([1, 1.3]),
    seed=st.integers(0, 2**64 - 1),
)
limits = st.fixed_dictionaries(
    {
        "tokens": st.integers(1, 40),
        "room": st.integers(1, 60),
        "ends": st.sampled_from([(), (5,)]),
        "stops": st.lists(st.text("abcde", min_size=2, max_size=3), max_size=2),
    }
)
GREEDY = Exact(Sampler())


def outcome(rounds):
    stats = Statistics.of(rounds)
    return stats.tokens, stats.text, stats.finish_reason


@given(st.integers(0, 999), samplers, limits, st.floats(0, 1), st.integers(1, 12))
def test_exact_equals_plain_for_any_guesses(seed, sampler, limits, honesty, longest):
    model, rule, prompt = TableModel(random_table(seed)), Exact(sampler), [1, 2]
    plain = run(model, prompt, NoGuesses(), rule, **limits)
    truth = prompt + Statistics.of(run(model, prompt, NoGuesses(), rule, 80)).tokens
    dice = random.Random(seed)

    def hostile(tokens):
        """Knows the answer, even past its end, and lies about some of it."""
        ahead = truth[len(tokens) :][: dice.randint(0, longest)]
        return [token if dice.random() < honesty else dice.randrange(6) for token in ahead]

    rounds = run(model, prompt, Scripted(hostile), rule, **limits)
    assert outcome(rounds) == outcome(plain)
    assert len(rounds[-1].guesses) <= len(rounds[-1].tokens)
    assert all(len(each.origins) == len(each.texts) == len(each.tokens) for each in rounds)


@given(st.integers(0, 999), samplers, limits, st.sampled_from([1, 3, 9, "auto"]), st.booleans())
def test_exact_equals_plain_for_the_real_drafters(seed, sampler, limits, length, with_model):
    table, rule = random_table(seed), Exact(sampler)
    drafter = LookupDrafter(predicted=[1, 2, 3, 1])
    if with_model:
        drafter = model_drafter(TableModel(similar_table(table, seed)), rule, drafter)
    policy = FixedLength(drafter, length)
    if length == "auto":
        policy = CostAware(drafter, curve_of(lambda width: 1 + width / 10), limits["ends"])
    plain = run(TableModel(table), [0], NoGuesses(), rule, **limits)
    assert outcome(run(TableModel(table), [0], policy, rule, **limits)) == outcome(plain)


def counting_model():
    """Counts 0, 1, 2, ... 9."""
    return TableModel(np.tile(10 * np.roll(np.eye(10), 1, axis=1), (10, 1, 1)))


def counting_guesses(length):
    return Scripted(lambda tokens: [(tokens[-1] + 1 + step) % 10 for step in range(length)])


@pytest.mark.parametrize("length", range(1, 9))
def test_guesses_after_the_end_count_nowhere(length):
    stats = Statistics.of(
        run(counting_model(), [0], counting_guesses(length), GREEDY, 99, ends={4})
    )
    assert (stats.tokens, stats.text, stats.finish_reason) == ([1, 2, 3, 4], "bcd", "eos")
    assert stats.total.rejected == 0
    assert stats.total.drafted <= 3


def test_a_rejection_records_both_tokens_and_their_probabilities():
    second = run(counting_model(), [0], Scripted(lambda _: [2, 7, 8]), GREEDY, 9)[1]
    assert (second.tokens, second.accepted, second.origins) == ((2, 3), 1, ("draft", "target"))
    assert (second.rejection.guess.token, second.rejection.token) == (7, 3)
    assert second.rejection.token_probability == pytest.approx(1 / (1 + 9 * np.exp(-10)))
    assert second.rejection.guess_probability == pytest.approx(np.exp(-10), rel=1e-3)


def flat_model(logits):
    return TableModel(np.tile(logits, (len(logits), len(logits), 1)))


@pytest.mark.parametrize(("ratio", "tokens", "kept"), [(0.3, [0, 1, 0], 1), (0.5, [0, 0, 0], 0)])
def test_threshold_keeps_a_likely_guess_and_counts_the_cost(ratio, tokens, kept):
    rule = Threshold(Sampler(), ratio, ends=())
    stats = Statistics.of(run(flat_model([1.0, 0.0, -9.0]), [2], Scripted(lambda _: [1]), rule, 3))
    assert (stats.tokens, stats.kept_by_threshold) == (tokens, kept)
    assert stats.logprob_given_up == pytest.approx(kept)


def test_threshold_never_overrides_the_end():
    rule = Threshold(Sampler(), 1e-6, ends={2})
    stats = Statistics.of(run(counting_model(), [0], Scripted(lambda _: [7]), rule, 9, ends={2}))
    assert (stats.tokens, stats.finish_reason) == ([1, 2], "eos")


@pytest.mark.parametrize("name", ["exact", "rejection", "threshold"])
@pytest.mark.parametrize(("target_size", "draft_size"), [(6, 9), (9, 6)])
def test_vocabularies_may_differ_in_size(name, target_size, draft_size):
    rule = rule_named(name, Sampler(temperature=1, repeat_penalty=1.2, seed=1), 0.3, ())
    draft = TableModel(random_table(2, draft_size))
    policy = FixedLength(model_drafter(draft, rule, vocabulary=target_size), 3)
    rounds = run(TableModel(random_table(1, target_size)), [0], policy, rule, 200)
    assert set(Statistics.of(rounds).tokens) == set(range(target_size))
    assert max(guess.token for each in rounds for guess in each.guesses) == 5
