"""The policies on a fake clock, with machines of different shapes."""

from collections import Counter

import numpy as np
import pytest

from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._costs import CostCurve
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import CostAware, FixedLength, NoGuesses
from tests.support.table_models import (
    Clock,
    TableModel,
    costs_of,
    curve_of,
    model_drafter,
    random_table,
    run,
    similar_table,
)

TABLE = random_table(1, size=60, spread=8)
GOOD_DRAFT = similar_table(TABLE, 2, error=0.8)
FAIR_DRAFT = similar_table(TABLE, 2, error=2)
RULE = Exact(Sampler(temperature=1, seed=1))
TOKENS = 400


def flat(width):
    return 1 + 0.01 * width


def gentle(width):
    return 0.9 + 0.1 * width


def linear(width):
    return float(width)


def stepped(width):
    return 1.0 if width == 1 else 0.7 + 0.6 * ((width + 1) // 2)


def race(cost, draft_table=GOOD_DRAFT, step=0.03, believed=None, rule=RULE, **costs):
    """The rounds, the draft model, and the speed-up over plain decoding."""
    clock = Clock()
    draft = TableModel(draft_table, clock, lambda width: step * (0.8 + 0.2 * width))
    policy = CostAware(model_drafter(draft, rule), curve_of(believed or cost, **costs), ())
    rounds = run(TableModel(TABLE, clock, cost), [0, 1], policy, rule, TOKENS)
    return rounds, draft, Statistics.of(rounds).tokens_per_second * cost(1)


def mean_length(rounds):
    return np.mean([len(each.guesses) for each in rounds])


def test_it_drafts_long_on_a_flat_curve():
    rounds, _, speedup = race(flat)
    assert mean_length(rounds) > 6
    assert speedup > 4


def test_a_copy_is_drafted_to_the_widest_call_where_that_pays():
    answer = Statistics.of(run(TableModel(TABLE), [0, 1], NoGuesses(), RULE, TOKENS)).tokens
    policy = CostAware(LookupDrafter(answer), curve_of(gentle, widest=32), ())
    rounds = run(TableModel(TABLE, cost=gentle), [0, 1], policy, RULE, TOKENS)
    assert max(len(each.guesses) for each in rounds) == 31
    assert Statistics.of(rounds).tokens_per_second > 0.9 * 32 / gentle(32)


def test_sampling_keeps_most_of_the_greedy_speedup_because_the_draft_shares_its_noise():
    table = random_table(1, size=60, spread=3)

    def speedup(temperature, draft_seed=1):
        clock, tokens, seconds = Clock(), 0, 0.0
        draft = TableModel(similar_table(table, 2, error=0.6), clock, lambda width: 0.1)
        for first in range(12):  # Many short answers, since a long greedy one runs in circles.
            drafter = model_drafter(draft, Exact(Sampler(temperature, seed=draft_seed)))
            policy = CostAware(drafter, curve_of(gentle), ())
            rule = Exact(Sampler(temperature, seed=1))
            stats = Statistics.of(
                run(TableModel(table, clock, gentle), [0, first], policy, rule, 40)
            )
            tokens, seconds = tokens + stats.decoded_tokens, seconds + stats.decode_seconds
        return tokens / seconds

    greedy = speedup(0)
    assert greedy > 1.5
    assert speedup(0.7) > 0.85 * greedy > speedup(0.7, draft_seed=2)


def test_it_never_calls_the_draft_on_a_linear_curve():
    rounds, draft, speedup = race(linear)
    assert (mean_length(rounds), draft.widths, speedup) == (0, [], 1)


def test_it_never_calls_a_draft_that_costs_more_than_the_target():
    assert race(flat, step=2.7)[1].widths == []


def test_it_fills_the_steps_of_the_curve():
    widths = Counter((len(each.guesses) + 1) % 2 for each in race(stepped)[0] if each.guesses)
    assert widths[0] > 4 * widths[1]


def test_it_learns_that_calibration_was_too_hopeful():
    rounds, _, _ = race(linear, believed=flat)
    assert mean_length(rounds[-50:]) < 0.5


@pytest.mark.parametrize("padded", [(4, 8, 16), (8, 16), (16,)])
def test_it_matches_the_best_fixed_length_where_calls_are_padded(padded):
    def cost(width):
        return 1 + 0.05 * (min((at for at in padded if at >= width), default=width) - padded[0])

    def fixed(length):
        clock = Clock()
        draft = TableModel(FAIR_DRAFT, clock, lambda width: 0.1 * (0.8 + 0.2 * width))
        policy = FixedLength(model_drafter(draft, RULE), length)
        rounds = run(TableModel(TABLE, clock, cost), [0, 1], policy, RULE, TOKENS)
        return Statistics.of(rounds).tokens_per_second

    assert race(cost, FAIR_DRAFT, step=0.1)[2] > 0.98 * max(map(fixed, (3, 5, 7, 15)))


def test_it_learns_that_the_machine_is_quicker_than_calibration_found():
    assert race(stepped, believed=lambda width: 3 * stepped(width))[2] > 0.95 * race(stepped)[2]


@pytest.mark.parametrize("restore", [0, 2])
def test_it_gains_by_knowing_that_a_miss_forces_a_replay(restore):
    class Recurrent(TableModel):
        def score(self, tokens, guesses, count):
            if self.held != list(tokens[: len(self.held)]):
                self.clock.now += restore + stepped(len(tokens) - self.certain)
            self.certain = len(tokens)
            return super().score(tokens, guesses, count)

    def speed(**costs):
        clock = Clock()
        drafter = model_drafter(TableModel(FAIR_DRAFT, clock, lambda width: 0.03), RULE)
        policy = CostAware(drafter, curve_of(stepped, **costs), ())
        rounds = run(Recurrent(TABLE, clock, stepped), [0, 1], policy, RULE, TOKENS)
        return Statistics.of(rounds).tokens_per_second

    assert speed(replays=True, restore_seconds=restore) > 1.05 * speed()


def test_a_slow_spell_moves_the_whole_curve_and_keeps_its_shape():
    curve = CostCurve(costs_of(stepped))
    for _ in range(20):
        curve.observe(6, 0, 2 * stepped(6))
    assert [curve.seconds(width, 0) / stepped(width) for width in (1, 2, 6, 16)] == pytest.approx(
        [2] * 4, rel=0.1
    )


def test_one_stall_does_not_rewrite_the_curve():
    curve = CostCurve(costs_of(stepped))
    for width in (1, 2, 4, 6) * 5:
        curve.observe(width, 0, stepped(width))
    curve.observe(4, 0, 100 * stepped(4))
    assert curve.seconds(4, 0) < 1.15 * stepped(4)


def test_context_steepens_the_curve():
    curve = CostCurve(costs_of(flat, per_row_and_token=1e-3, context=250))
    assert curve.seconds(8, 250) == flat(8)
    assert curve.seconds(8, 4250) == pytest.approx(flat(8) + 32)


def test_a_fixed_length_is_drafted_wherever_the_limit_leaves_room():
    policy = FixedLength(model_drafter(TableModel(TABLE), RULE), 4)
    rounds = run(TableModel(TABLE), [0], policy, RULE, 14)
    assert [len(each.guesses) for each in rounds] == [0, 4, 4, 2]


def test_the_draft_scores_lookups_continuation_in_one_batch():
    answer = Statistics.of(run(TableModel(TABLE), [0, 1], NoGuesses(), RULE, 60)).tokens
    draft = TableModel(TABLE)
    drafter = model_drafter(draft, RULE, LookupDrafter(answer))
    rounds = run(TableModel(TABLE), [0, 1], CostAware(drafter, curve_of(flat), ()), RULE, 60)
    assert Statistics.of(rounds).total.rejected == 0
    assert len(draft.widths) < Statistics.of(rounds).total.drafted / 2


def test_lookup_earns_trust_from_every_guess_of_a_round():
    answer = Statistics.of(run(TableModel(TABLE), [0, 1], NoGuesses(), RULE, 60)).tokens
    lookup = LookupDrafter(answer)
    rounds = run(TableModel(TABLE), [0, 1], FixedLength(lookup, 60), RULE, 50)
    lookup.observe(rounds[-1])
    assert len(rounds) == 2
    assert lookup.trust.chance((), ()) > 0.6


def test_the_target_carries_on_when_the_text_outgrows_the_draft():
    told = []
    drafter = model_drafter(TableModel(TABLE), RULE, context=20, on_outgrown=lambda: told.append(1))
    rounds = run(TableModel(TABLE), [0], FixedLength(drafter, 4), RULE, 40)
    assert told
    assert len(Statistics.of(rounds).tokens) == 40
    assert max(each.position + len(each.guesses) for each in rounds if each.guesses) <= 20
