"""The policies on a fake clock, with machines of different shapes."""

from collections import Counter

import numpy as np
import pytest

from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._costs import CostCurve
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._tally import Tally
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._plan import Plan
from specdec_cli.drafting._policies import CostAware, FixedLength, NoGuesses
from specdec_cli.drafting._protocols import Offer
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
USELESS_DRAFT = random_table(3, size=60, spread=8)
RULE = Exact(Sampler(temperature=1, seed=1))
TOKENS = 400


def flat(width):
    return 1 + 0.01 * width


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
    return rounds, draft, Tally.of(rounds).tokens_per_second * cost(1)


def mean_length(rounds):
    return np.mean([len(each.guesses) for each in rounds])


def test_it_drafts_long_on_a_flat_curve():
    rounds, _, speedup = race(flat)
    assert mean_length(rounds) > 6
    assert speedup > 4


def test_it_never_calls_the_draft_on_a_linear_curve():
    rounds, draft, speedup = race(linear)
    assert (mean_length(rounds), draft.widths, speedup) == (0, [], 1)


def test_it_never_calls_a_draft_that_costs_more_than_the_target():
    assert race(flat, step=2.7)[1].widths == []


def test_it_fills_the_steps_of_the_curve():
    widths = Counter((len(each.guesses) + 1) % 2 for each in race(stepped)[0] if each.guesses)
    assert widths[0] > 4 * widths[1]


def test_it_benches_a_useless_draft_but_tries_it_again():
    rounds, _, speedup = race(stepped, USELESS_DRAFT, step=0.1)
    assert speedup > 0.95
    assert 0 < sum(each.draft_seconds > 0 for each in rounds[100:]) < len(rounds) / 10


def test_it_learns_that_calibration_was_too_hopeful():
    rounds, _, _ = race(linear, believed=flat)
    assert mean_length(rounds[-50:]) < 0.5


def test_it_learns_that_the_machine_is_quicker_than_calibration_found():
    assert race(stepped, believed=lambda width: 3 * stepped(width))[2] > 0.95 * race(stepped)[2]


def test_it_drafts_less_where_a_rejection_forces_a_replay():
    mediocre = similar_table(TABLE, 2, error=3)
    with_replay = race(stepped, mediocre, replays=True)[0]
    assert mean_length(with_replay) < 0.8 * mean_length(race(stepped, mediocre)[0])


def test_a_slow_spell_moves_the_whole_curve_and_keeps_its_shape():
    curve = CostCurve(costs_of(stepped))
    for _ in range(20):
        curve.observe(6, 0, 2 * stepped(6))
    assert [curve.seconds(width, 0) / stepped(width) for width in (1, 2, 6, 16)] == pytest.approx(
        [2] * 4, rel=0.05
    )


def test_one_stall_does_not_rewrite_the_curve():
    curve = CostCurve(costs_of(stepped))
    for width in (1, 2, 4, 6) * 5:
        curve.observe(width, 0, stepped(width))
    curve.observe(4, 0, 100 * stepped(4))
    assert curve.seconds(4, 0) < 1.15 * stepped(4)


def test_a_stall_in_the_drafts_first_call_does_not_bench_it_for_good():
    clock = Clock()
    draft = TableModel(GOOD_DRAFT, clock, lambda width: 0.15)
    policy = CostAware(model_drafter(draft, RULE), curve_of(stepped), ())
    draft.cost = lambda width: 5 if len(draft.widths) == 1 else 0.15
    run(TableModel(TABLE, clock, stepped), [0, 1], policy, RULE, TOKENS)
    assert len(draft.widths) > TOKENS / 2


def test_context_steepens_the_curve():
    curve = CostCurve(costs_of(flat, per_row_and_token=1e-3, context=250))
    assert curve.seconds(8, 250) == flat(8)
    assert curve.seconds(8, 4250) == pytest.approx(flat(8) + 32)


def test_a_draft_that_would_barely_break_even_is_not_woken_to_catch_up():
    def plan():
        return Plan(stepped, tokens_per_second=1, room=1, rounds_left=1000, replays=False)

    marginal, strong = Offer([0.55], seconds_each=0.1), Offer([0.95], seconds_each=0.1)
    assert plan().prefers(marginal, [])
    assert not plan().prefers(marginal._replace(seconds_once=1), [])
    assert plan().prefers(strong._replace(seconds_once=1), [])


def test_a_short_answer_does_not_wait_for_the_draft_to_read_a_long_prompt():
    clock = Clock()
    draft = TableModel(GOOD_DRAFT, clock, lambda width: 0.03 * width)
    policy = CostAware(model_drafter(draft, RULE), curve_of(stepped), ())
    run(TableModel(TABLE, clock, stepped), [0, 1] * 1000, policy, RULE, 20)
    assert draft.widths == []


def test_a_spell_of_copying_does_not_wake_a_draft_that_usual_rounds_would_not_repay():
    def steep(width):
        return 1.0 if width == 1 else 1.9 + 0.3 * width

    prompt = [0, 1] * 200
    answer = Tally.of(run(TableModel(TABLE), prompt, NoGuesses(), RULE, 8)).tokens
    clock = Clock()
    draft = TableModel(GOOD_DRAFT, clock, lambda width: 0.12 + 0.02 * width)
    drafter = model_drafter(draft, RULE, LookupDrafter(answer))
    run(TableModel(TABLE, clock, steep), prompt, CostAware(drafter, curve_of(steep), ()), RULE, 128)
    assert draft.widths == []


def test_a_fixed_length_is_drafted_wherever_the_limit_leaves_room():
    policy = FixedLength(model_drafter(TableModel(TABLE), RULE), 4)
    rounds = run(TableModel(TABLE), [0], policy, RULE, 14)
    assert [len(each.guesses) for each in rounds] == [0, 4, 4, 2]


def test_the_draft_scores_lookups_continuation_in_one_batch():
    answer = Tally.of(run(TableModel(TABLE), [0, 1], NoGuesses(), RULE, 60)).tokens
    draft = TableModel(TABLE)
    drafter = model_drafter(draft, RULE, LookupDrafter(answer))
    rounds = run(TableModel(TABLE), [0, 1], CostAware(drafter, curve_of(flat), ()), RULE, 60)
    assert Tally.of(rounds).total.rejected == 0
    assert len(draft.widths) < Tally.of(rounds).total.drafted / 2


def test_lookup_earns_trust_from_every_guess_of_a_round():
    answer = Tally.of(run(TableModel(TABLE), [0, 1], NoGuesses(), RULE, 60)).tokens
    lookup = LookupDrafter(answer)
    rounds = run(TableModel(TABLE), [0, 1], FixedLength(lookup, 60), RULE, 50)
    lookup.observe(rounds[-1])
    assert len(rounds) == 2
    assert lookup.trust.chance(0.0) > 0.65


def test_the_target_carries_on_when_the_text_outgrows_the_draft():
    told = []
    drafter = model_drafter(TableModel(TABLE), RULE, context=20, on_outgrown=lambda: told.append(1))
    rounds = run(TableModel(TABLE), [0], FixedLength(drafter, 4), RULE, 40)
    assert told
    assert len(Tally.of(rounds).tokens) == 40
    assert max(each.position + len(each.guesses) for each in rounds if each.guesses) <= 20
