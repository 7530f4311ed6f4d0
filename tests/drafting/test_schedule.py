"""When the draft model runs. Time is in the target's single calls, on a fake clock."""

import numpy as np
import pytest

from specdec_cli.decoding._acceptance import Exact, Proposal
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting._excerpt import Excerpt, affordable_tail
from specdec_cli.drafting._experience import Experience
from specdec_cli.drafting._fused_drafter import FusedDrafter
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import CostAware, FixedLength, NoGuesses
from tests.support.table_models import (
    Clock,
    TableModel,
    curve_of,
    random_table,
    run,
    similar_table,
)

TABLE = random_table(1, size=60, spread=8)
GOOD = similar_table(TABLE, 2, error=1.5)
USELESS = {"confident": random_table(3, size=60, spread=30), "vague": random_table(3, size=60) / 9}
RULE = Exact(Sampler(temperature=1, seed=1))
PROMPT = [0, 1] * 10
LONG_PROMPT = [0, 1] * 500


def cpu(width):
    return 0.85 + 0.15 * width


def small(width):
    return 0.08 + 0.02 * width


# The target's cost, and the draft's.
MACHINES = {
    "cpu": (cpu, small),
    "steep cpu": (lambda width: 0.7 + 0.3 * width, lambda width: 0.08 + 0.03 * width),
    "gpu": (lambda width: 0.99 + 0.01 * width, lambda width: 0.15 + 0.001 * width),
}


class Reading(TableModel):
    """Charges for the prompt too."""

    def start(self, prompt):
        self.clock.now += (seconds := self.cost(len(prompt)))
        return super().start(prompt)[0], seconds


class Pair:
    def __init__(self, table=GOOD, costs=MACHINES["cpu"]):
        clock = Clock()
        self.target = Reading(TABLE, clock, costs[0])
        self.draft = Reading(table, clock, costs[1])
        self.experience = Experience(curve_of(self.target.cost), curve_of(self.draft.cost))

    def answer(self, tokens, prompt=PROMPT, lookup=None, length=None):
        self.draft.held = []
        curve = self.experience.draft_curve
        excerpt = Excerpt(affordable_tail(self.experience.target_curve.costs, curve.costs), 8192)
        excerpt.begin(prompt, lambda tokens: 0)
        runner = DraftRunner(self.draft, curve, excerpt, clock=self.draft.clock)
        proposer = DraftModel(runner, RULE, 60)
        drafter = FusedDrafter(proposer, lookup, self.experience.draft_trust)
        policy = CostAware(drafter, self.experience.target_curve, ())
        policy = FixedLength(drafter, length) if length else policy
        return run(self.target, prompt, policy, RULE, tokens)


def speed(rounds, since=0):
    """Of the tokens from the `since`th on."""
    late = [each for each in rounds[1:] if each.position - rounds[0].position >= since]
    seconds = sum(each.draft_seconds + each.verify_seconds for each in late)
    return sum(len(each.tokens) for each in late) / seconds


def plain_answer(prompt, tokens):
    return Statistics.of(run(TableModel(TABLE), prompt, NoGuesses(), RULE, tokens)).tokens


def stall(model, calls, factor=30):
    usual = model.cost
    model.cost = lambda width: usual(width) * (factor if len(model.widths) in calls else 1)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("kind", USELESS)
def test_a_useless_draft_costs_at_most_three_percent_from_128_tokens_on(kind, machine):
    seconds = []  # Up to each token, for each prompt.
    for prompt in ([0, first] * 10 for first in range(4)):
        rounds = Pair(USELESS[kind], MACHINES[machine]).answer(320, prompt)
        assert any(each.draft_seconds for each in rounds)
        elapsed = [each.elapsed for each in rounds for _ in each.tokens]
        seconds.append(np.array(elapsed) - MACHINES[machine][0](len(prompt)))
    assert min(np.arange(127, 320) / np.mean(seconds, axis=0)[127:]) >= 0.97


def test_a_draft_that_proved_useless_does_not_read_the_next_long_prompt():
    pair = Pair(USELESS["confident"])
    pair.answer(128)
    assert speed(pair.answer(128, LONG_PROMPT)) == pytest.approx(1)


def test_a_draft_that_proved_useless_is_tried_again_in_a_later_answer():
    pair = Pair(USELESS["confident"])
    pair.answer(128)
    pair.draft.table = GOOD
    assert speed(pair.answer(200), since=100) > 0.9 * speed(Pair().answer(200), since=100)


@pytest.mark.parametrize("calls", [1, 2, 5])
@pytest.mark.parametrize("stalled", [["draft"], ["target"], ["draft", "target"]], ids=" and ".join)
def test_an_early_stall_does_not_stop_the_draft(stalled, calls):
    pair = Pair()
    for name in stalled:
        stall(getattr(pair, name), range(1, calls + 1))
    assert speed(pair.answer(128), since=48) > 0.9 * speed(Pair().answer(128), since=48)


@pytest.mark.parametrize("kind", USELESS)
def test_a_hard_opening_does_not_stop_the_draft(kind):
    pair = Pair()
    row = pair.draft.row
    lost = TableModel(USELESS[kind]).row
    pair.draft.row = lambda text: (lost if len(text) < len(PROMPT) + 12 else row)(text)
    assert speed(pair.answer(128), since=48) > 0.9 * speed(Pair().answer(128), since=48)


def test_a_draft_that_stays_slower_than_calibrated_is_tried_ever_more_rarely():
    pair = Pair()
    stall(pair.draft, range(10**6), factor=12)
    assert 4 < sum(each.draft_seconds > 0 for each in pair.answer(400)) < 10


def cached(pair):
    """The target has the prompt in its cache, so the draft cannot prefill it unnoticed."""
    pair.target.start = lambda prompt: TableModel.start(pair.target, prompt)
    return pair


def test_after_a_long_prompt_the_draft_prefills_an_excerpt_and_guesses_at_once():
    pair = Pair()
    rounds = pair.answer(128, [0, 1] * 2000)
    assert rounds[0].elapsed < 1.02 * pair.target.cost(4000)
    assert len(pair.draft.held) < 700
    assert rounds[1].guesses
    assert max(pair.draft.widths) < 10
    assert speed(rounds) > 1.25


@pytest.mark.parametrize("length", [None, 4])
def test_a_prefill_that_would_be_noticed_comes_after_the_first_token(length):
    pair = cached(Pair())
    rounds = pair.answer(256, LONG_PROMPT, length=length)
    assert rounds[0].elapsed == 0
    assert speed(rounds) > 0.8 * speed(Pair().answer(256, length=length))


def test_an_answer_that_ends_soon_does_not_wait_for_it():
    pair = cached(Pair())
    rounds = pair.answer(100, LONG_PROMPT)
    assert rounds[1].draft_seconds == 0
    assert pair.draft.widths


def test_nor_does_one_that_the_draft_would_barely_speed_up():
    costs = (lambda width: 0.6 + 0.4 * width, lambda width: 0.14 + 0.05 * width)
    assert speed(Pair(costs=costs).answer(128)) > 1.05
    assert speed(cached(Pair(costs=costs)).answer(128, LONG_PROMPT)) == pytest.approx(1)


def test_the_draft_reads_nothing_while_a_full_batch_leaves_no_guess_worth_sending():
    pair = Pair(costs=MACHINES["steep cpu"])
    pair.experience.target_curve.sharing = pair.experience.draft_curve.sharing = 8
    pair.answer(100, LONG_PROMPT)
    assert pair.draft.held == []


def test_a_copy_does_not_wait_for_the_draft():
    pair, text = cached(Pair()), plain_answer(LONG_PROMPT, 128)
    rounds = pair.answer(128, LONG_PROMPT, LookupDrafter(text))
    assert pair.draft.widths == []
    assert speed(rounds) > 0.8 * 16 / cpu(16)


class Head:
    """Always right, and each call costs more than the target's."""

    scores_ahead = False

    def __init__(self, clock, guesses_per_call):
        self.guesses_per_call = guesses_per_call
        self._clock, self._text = clock, [*PROMPT, *plain_answer(PROMPT, 200)]
        self._scored = 0

    def prefill(self, prompt):
        pass

    def forget_timings(self):
        pass

    def begin_round(self, tokens):
        self._scored = 0

    def reaches(self, length):
        return not self._scored or self.guesses_per_call == 1

    def has_scored(self, made):
        return len(made) < self._scored

    def price(self, tokens):
        return 1.2, 0.0

    def propose(self, tokens, made, likely):
        yield
        if not self.has_scored(made):
            self._clock.now += 1.2
            self._scored = len(made) + self.guesses_per_call
        return Proposal(self._text[len(tokens) + len(made)], 0.95)


def test_a_dear_call_is_made_if_it_gives_a_whole_block():
    def race(guesses_per_call):
        clock, cost = Clock(), MACHINES["gpu"][0]
        policy = CostAware(FusedDrafter(Head(clock, guesses_per_call), None), curve_of(cost), ())
        return speed(run(TableModel(TABLE, clock, cost), PROMPT, policy, RULE, 128))

    assert race(1) == pytest.approx(1)
    assert race(15) > 6
