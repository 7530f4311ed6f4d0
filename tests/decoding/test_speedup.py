"""The estimate against plain decoding that really ran, on a fake clock."""

import numpy as np
import pytest

from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.decoding._speedup import estimated_speedup
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.drafting._policies import CostAware, FixedLength, NoGuesses
from tests.support.table_models import (
    Clock,
    Scripted,
    TableModel,
    costs_of,
    curve_of,
    model_drafter,
    random_table,
    run,
    similar_table,
)

TABLE = random_table(1, size=60, spread=8)
RULE = Exact(Sampler(temperature=1, seed=1))


def calibrated(width):
    return 0.9 + 0.1 * width


def jittered(width, noise=np.random.default_rng(0)):  # noqa: B008
    return calibrated(width) * noise.lognormal(0, 0.15)


def estimated_and_measured(cost, error=1.5, length=None):
    clock = Clock()
    draft = TableModel(similar_table(TABLE, 2, error), clock, lambda width: 0.08)
    drafter = model_drafter(draft, RULE)
    policy = (
        FixedLength(drafter, length) if length else CostAware(drafter, curve_of(calibrated), ())
    )
    rounds = run(TableModel(TABLE, clock, cost), [0, 1], policy, RULE, 200)
    plain = run(TableModel(TABLE, clock, cost), [0, 1], NoGuesses(), RULE, 200)
    measured = Statistics.of(rounds).tokens_per_second / Statistics.of(plain).tokens_per_second
    return estimated_speedup(costs_of(calibrated), rounds), measured


@pytest.mark.parametrize(
    ("cost", "tolerance"),
    [
        (calibrated, 1e-6),
        (lambda width: 3 * calibrated(width), 1e-6),
        (jittered, 0.05),
        (lambda width: 0.8 + 0.2 * width, 0.15),
        (lambda width: 0.95 + 0.05 * width, 0.15),
    ],
    ids=["as calibrated", "slower", "noisy", "steeper", "flatter"],
)
def test_it_is_close_to_a_race_with_plain_decoding(cost, tolerance):
    estimated, measured = estimated_and_measured(cost)
    assert measured > 1.5
    assert estimated == pytest.approx(measured, rel=tolerance)


def test_it_admits_a_loss():
    estimated, measured = estimated_and_measured(calibrated, error=100, length=6)
    assert estimated == pytest.approx(measured)
    assert estimated < 0.6


def test_rounds_without_guesses_gain_nothing_on_any_machine():
    rounds = run(TableModel(TABLE, cost=jittered), [0, 1], NoGuesses(), RULE, 30)
    assert estimated_speedup(costs_of(calibrated), rounds) == pytest.approx(1)


def test_a_single_token_has_no_estimate():
    rounds = run(TableModel(TABLE, cost=calibrated), [0, 1], NoGuesses(), RULE, 1)
    assert estimated_speedup(costs_of(calibrated), rounds) is None


def test_wrong_guesses_gain_nothing_even_if_calibration_found_wide_calls_cheaper():
    wrong = Scripted(lambda tokens: [-1])
    rounds = run(TableModel(TABLE, cost=lambda width: 1.0), [0, 1], wrong, RULE, 10)
    assert estimated_speedup(costs_of(lambda width: 1.3 if width == 1 else 1.0), rounds) == 1
