import numpy as np
import pytest
from scipy.special import log_softmax

from specdec_cli.decoding._logprobs import logprobs_of


@pytest.mark.parametrize("size", [7, 5000, 128_256])
def test_logprobs_are_scipys_and_ties_go_by_token_id(size):
    logits = np.random.default_rng(size).normal(0, 3, size).round().astype(np.float32)
    expected = log_softmax(logits.astype(np.float64))
    found = logprobs_of(logits, 3, 20)
    assert found.logprob == pytest.approx(expected[3], abs=1e-6)
    ranked = sorted(range(size), key=lambda token: -logits[token])[:20]
    assert [token for token, _ in found.top] == ranked
    assert [logprob for _, logprob in found.top] == pytest.approx(expected[ranked], abs=1e-6)


def test_the_bits_do_not_depend_on_where_the_row_lies_in_memory():
    logits = np.random.default_rng(0).normal(0, 3, 49_152).astype(np.float32)
    shifted = [np.concatenate([logits[:offset], logits])[offset:] for offset in range(17)]
    assert len({logprobs_of(row, 1, 5) for row in shifted}) == 1


def test_an_impossible_token_has_a_number_that_json_can_hold():
    assert logprobs_of(np.array([0, -np.inf], np.float32), 1, 0) == (1, -9999, ())
