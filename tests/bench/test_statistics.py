import numpy as np
import pytest
from scipy import stats

from specdec_cli.evaluation.bench._statistics import (
    Pair,
    Speedup,
    paired_speedup,
    speedup_change,
    t_quantile,
)

SIMULATIONS = 1000


def noisy_pairs(random, tokens, speedups, runs):
    """A clock whose pace drifts for both arms at once, and jitters for each of them."""
    pairs = []
    for prompt, (count, speedup) in enumerate(zip(tokens, speedups, strict=True)):
        for _ in range(runs):
            plain = count * 0.1 * random.lognormal(0, 0.15)
            ours, theirs = random.lognormal(0, 0.06, size=2)
            pairs.append(Pair(prompt, count, plain / speedup * ours, count, plain * theirs))
    return pairs


def coverage(prompts, runs, spread):
    random = np.random.default_rng(prompts * 100 + runs)
    held = 0
    for _ in range(SIMULATIONS):
        tokens = random.integers(15, 128, size=prompts)
        speedups = 1.4 * random.lognormal(0, spread, size=prompts)
        truth = tokens.sum() / (tokens / speedups).sum()
        found = paired_speedup(noisy_pairs(random, tokens, speedups, runs))
        held += found.low <= truth <= found.high
    return held / SIMULATIONS


@pytest.mark.parametrize(
    ("prompts", "runs", "spread"),
    [(12, 1, 0), (3, 1, 0), (2, 1, 0), (1, 5, 0), (1, 2, 0), (7, 3, 0.3), (2, 5, 0.3), (6, 2, 0.3)],
)
def test_the_interval_holds_the_true_ratio_95_times_in_100(prompts, runs, spread):
    assert 0.92 <= coverage(prompts, runs, spread) <= 0.98


def test_one_run_of_unlike_prompts_errs_on_the_wide_side():
    assert coverage(prompts=12, runs=1, spread=0.3) > 0.98


def test_one_run_covers_the_ratio_of_the_mix_that_its_prompts_came_from():
    random = np.random.default_rng(0)
    truth = 1.4 * np.exp(-(0.25**2) / 2)
    held = 0
    for _ in range(SIMULATIONS):
        tokens, speedups = random.integers(15, 128, 12), 1.4 * random.lognormal(0, 0.25, 12)
        found = paired_speedup(noisy_pairs(random, tokens, speedups, runs=1))
        held += found.low <= truth <= found.high
    assert 0.92 <= held / SIMULATIONS <= 0.98


@pytest.mark.parametrize(("prompts", "old_runs", "new_runs"), [(8, 1, 1), (4, 3, 3), (6, 3, 1)])
def test_the_interval_of_a_change_holds_it_95_times_in_100(prompts, old_runs, new_runs):
    random = np.random.default_rng(prompts)
    held = 0
    for _ in range(SIMULATIONS):
        tokens, speedups = random.integers(15, 128, prompts), random.uniform(1, 2.4, prompts)
        old = noisy_pairs(random, tokens, speedups, old_runs)
        new = noisy_pairs(random, tokens, 0.9 * speedups, new_runs)
        change = speedup_change(paired_speedup(new).ratio / paired_speedup(old).ratio, new, old)
        held += change.low <= 0.9 <= change.high
    assert 0.92 <= held / SIMULATIONS <= 0.98


def test_equal_runs_of_one_prompt_give_the_paired_t_interval():
    seconds = np.array([4.98, 5.03, 5.01, 4.96, 5.02])
    found = paired_speedup([Pair("only", 100, took, 100, 10.0) for took in seconds])
    textbook = stats.ttest_1samp(np.log(10 / seconds), 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(np.exp(textbook)), rel=1e-4)


def test_speed_is_total_tokens_over_total_time():
    pairs = [Pair("long", 100, 10.0, 100, 10.0), Pair("short", 2, 0.02, 4, 0.4)]
    assert paired_speedup(pairs).ratio == pytest.approx((102 / 10.02) / (104 / 10.4))


def test_a_single_pair_has_no_interval():
    assert paired_speedup([Pair(1, 10, 1.0, 10, 2.0)]) == Speedup(2.0, None, None)


def test_answers_of_one_token_are_no_evidence():
    assert paired_speedup([]) is None
    assert paired_speedup([Pair(1, 0, 0.0, 0, 0.0)]) is None
    assert paired_speedup([Pair(1, 0, 0.0, 0, 0.0), Pair(2, 9, 1.0, 9, 2.0)]).low is None


@pytest.mark.parametrize("degrees", [1, 1.3, 2, 4.5, 11, 80, 5000])
def test_t_quantiles_match_scipy(degrees):
    assert t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=2e-3)


@pytest.mark.parametrize(
    ("speedup", "verdict"),
    [
        (Speedup(1.2, 1.01, 1.4), "faster"),
        (Speedup(0.8, 0.7, 0.99), "slower"),
        (Speedup(1.0, 0.98, 1.02), "same"),
        (Speedup(1.2, 0.9, 1.6), "unclear"),
        (Speedup(3.0), "unclear"),
    ],
)
def test_verdicts(speedup, verdict):
    assert speedup.verdict == verdict
