import numpy as np
import pytest

from specdec_cli.decoding._sampling import Sampler

LOGITS = np.log(np.array([0.1, 0.5, 0.15, 0.25], np.float32))


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ({}, [0, 1, 2, 3]),
        ({"top_k": 2}, [1, 3]),
        ({"top_k": 99}, [0, 1, 2, 3]),
        ({"top_p": 0.8}, [1, 2, 3]),
        ({"top_p": 1e-9}, [1]),
        ({"min_p": 0.4}, [1, 3]),
        ({"min_p": 1}, [1]),
    ],
)
def test_filters(filters, kept):
    distribution = Sampler(temperature=1, **filters).distribution(LOGITS, [])
    assert distribution.tokens.tolist() == kept
    assert distribution.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize("temperature", [1e-300, 1e-6, 1e300])
def test_extreme_temperatures_still_give_a_distribution(temperature):
    distribution = Sampler(temperature=temperature).distribution(LOGITS, [])
    assert distribution.of(1) == pytest.approx(1 if temperature < 1 else 0.25)


def test_the_penalty_covers_the_last_64_tokens():
    sampler, logits = Sampler(repeat_penalty=2), np.array([3, 2, -1], np.float32)
    assert sampler.pick(logits, [0] + [2] * 63) == 1
    assert sampler.pick(logits, [0] + [2] * 64) == 0
    assert logits.tolist() == [3, 2, -1]


def test_noise_does_not_depend_on_which_tokens_survive():
    sampler = Sampler(seed=5)
    assert sampler.uniform(np.array([7]), 3, 0)[0] == sampler.uniform(np.arange(9), 3, 0)[7]


def test_a_seed_gives_the_same_tokens_in_every_release():
    sampler = Sampler(temperature=1, seed=42)
    assert [sampler.pick(LOGITS, [0] * length) for length in range(12)] == [
        2,
        1,
        3,
        3,
        2,
        2,
        2,
        0,
        1,
        2,
        0,
        1,
    ]
