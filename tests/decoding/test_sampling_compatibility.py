"""The sampler takes shortcuts. Release 0.1's took none, and its tokens must stay."""

import numpy as np
import pytest

from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._sampling import Sampler

SIZE = 20_011  # Large enough for the shortcuts, and no multiple of anything.
GOLDEN, WORD = 0x9E3779B97F4A7C15, 2**64 - 1
MIX_STEPS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def mix(bits):
    bits &= WORD
    for shift, factor in MIX_STEPS:
        bits = (bits ^ (bits >> shift)) * factor & WORD
    return bits


def old_distribution(sampler, logits):
    best = logits.max()
    tokens = np.flatnonzero(logits >= best + np.float32(max(-20.7 * sampler.temperature, -1e30)))
    weights = np.exp((logits[tokens] - best).astype(np.float64) / sampler.temperature)
    kept = weights >= sampler.min_p
    if sampler.top_k or sampler.top_p < 1:
        order = np.argsort(-weights, kind="stable")[: sampler.top_k or None]
        mass = weights[order].cumsum()
        ranked = np.zeros_like(kept)
        ranked[order[: int(np.searchsorted(mass, sampler.top_p * mass[-1])) + 1]] = True
        kept &= ranked
    return tokens[kept], weights[kept] / weights[kept].sum()


def old_race(seed, position, tokens, probabilities):
    key = mix(mix(mix(seed + GOLDEN) + position))
    bits = (tokens.astype(np.uint64) + np.uint64(1)) * np.uint64(GOLDEN) + np.uint64(key)
    for shift, factor in MIX_STEPS:
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    noise = ((bits >> np.uint64(12)).astype(np.float64) + 0.5) / 2.0**52
    return np.log(probabilities / -np.log(noise))


def zipf(random):
    return random.permutation(20 - 1.5 * np.log(np.arange(1, SIZE + 1))) + random.normal(size=SIZE)


ROWS = {
    "like a model's": zipf,
    "broad": lambda random: random.normal(0, 3, SIZE),
    "nearly flat": lambda random: random.normal(0, 0.01, SIZE),
    "flat": lambda random: np.full(SIZE, random.normal()),
    "tied": lambda random: random.normal(0, 2, SIZE).round(),
    "a peak on a plain": lambda random: 9.0 * (np.arange(SIZE) == random.integers(SIZE)),
    "tied by rounding": lambda random: np.append(random.normal(0, 1e-7, SIZE), 8),
    "far from zero": lambda random: zipf(random) + 1e5,
    "masked": lambda random: np.where(random.random(SIZE) < 0.6, zipf(random), -np.inf),
    "mostly masked": lambda random: np.append(np.full(2 * SIZE, -np.inf), zipf(random)[:4500]),
    "almost all masked": lambda random: np.where(np.arange(SIZE) % 4096, -np.inf, zipf(random)),
}
FILTERS = [
    {},
    {"top_k": 1},
    {"top_k": 40},
    {"top_k": 1500},
    {"top_k": 10**6},
    {"top_p": 0.1},
    {"top_p": 0.5},
    {"top_p": 0.95},
    {"top_p": 0.999999},
    {"min_p": 0.05},
    {"min_p": 1},
    {"top_p": 0.9, "min_p": 0.01},
    {"top_k": 40, "top_p": 0.95, "min_p": 0.05},
]


@pytest.mark.parametrize("kind", ROWS)
def test_the_same_distributions_and_tokens_as_release_0_1(kind):
    random = np.random.default_rng(1)
    for temperature in (1e-9, 0.7, 1.0, 1e20):
        for seed, filters in enumerate(FILTERS):
            sampler = Sampler(temperature, seed=seed * GOLDEN & WORD, **filters)
            logits = ROWS[kind](random).astype(np.float32)
            tokens, probabilities = old_distribution(sampler, logits)
            found = sampler.distribution(logits, [])
            assert np.array_equal(found.tokens, tokens), sampler
            assert np.array_equal(found.probabilities, probabilities), sampler
            for position in range(12 if filters.keys() <= {"top_p"} else 1):
                expected = tokens[old_race(sampler.seed, position, tokens, probabilities).argmax()]
                assert sampler.pick(logits, [0] * position) == expected, sampler


def test_a_top_p_that_falls_exactly_between_two_tokens():
    logits = zipf(np.random.default_rng(2)).astype(np.float32)
    mass = np.sort(old_distribution(Sampler(1), logits)[1])[::-1].cumsum()
    for edge in mass[:20]:
        for top_p in (edge - 1e-12, edge, edge + 1e-12):
            sampler = Sampler(1, top_p=float(top_p))
            expected = old_distribution(sampler, logits)[0]
            assert np.array_equal(sampler.distribution(logits, []).tokens, expected)


@pytest.mark.parametrize("temperature", [0, 0.7, 1])
def test_a_draft_that_overlooks_the_tail_guesses_the_same_with_the_same_certainty(temperature):
    random, same, errors = np.random.default_rng(3), 0, []
    for position in range(40):
        logits = zipf(random).astype(np.float32)
        sampler, history = Sampler(temperature), [0] * position
        scores = sampler.scores(logits, history)[1]
        proposal = Exact(sampler).propose(logits, history, position)
        same += proposal.token == sampler.pick(logits, history)
        errors.append(proposal.certainty - 1 / np.exp(scores - scores.max()).sum())
    assert same >= 39 and np.mean(np.abs(errors)) < 0.02


@pytest.mark.parametrize("size", [5, 2048, 3000, 4096, SIZE])
def test_a_greedy_draft_finds_the_best_token_wherever_it_stands(size):
    for best in {0, 1, 2047 % size, 2048 % size, size // 2, size - 1}:
        logits = np.where(np.arange(size) == best, 1, -np.inf).astype(np.float32)
        assert Exact(Sampler()).propose(logits, [], 0)[:2] == (best, 1)
