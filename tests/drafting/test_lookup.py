import sys

from hypothesis import given
from hypothesis import strategies as st

from specdec_cli.drafting._lookup import Lookup


def after(prompt, output, predicted=()):
    lookup = Lookup(predicted)
    lookup.read(prompt)
    lookup.read([*prompt, *output])
    return lookup


def test_the_longest_match_wins_over_the_latest():
    match = after([1, 2, 3, 4, 5, 9, 3, 6], [1, 2, 3]).match([], 2)
    assert (match.tokens, match.length) == ([4, 5], 3)


def test_guesses_extend_the_text_that_is_matched():
    assert after([1, 2, 3, 4], [9]).match([2], 5).tokens == [3, 4, 9]


def test_new_text_has_no_match():
    assert after([1, 2, 3], [4]).match([], 5).tokens == []


def test_a_prediction_is_followed_from_its_start_and_not_past_its_end():
    assert after([7, 50, 99], [50], predicted=[50, 51, 52]).match([], 9).tokens == [51, 52]


# Token 0 recurs, so that the nearest place and the latest differ.
DOCUMENT = [token for line in range(1, 30) for token in (0, 100 + line, 200 + line, 300 + line)]


def test_a_copy_counts_in_full_until_it_is_broken():
    assert after([7], DOCUMENT[:100], DOCUMENT).match([], 3).length == 100
    assert after([7], [*DOCUMENT[:70], 999, *DOCUMENT[71:100]], DOCUMENT).match([], 3).length < 30


def test_it_carries_on_after_a_replaced_token():
    output = [*DOCUMENT[:21], 999]
    assert after([7], output, DOCUMENT).match([], 3).tokens == DOCUMENT[22:25]


def test_a_replaced_token_costs_little_confidence_once_the_next_one_matches():
    unconfirmed = after([7], [*DOCUMENT[:21], 999], DOCUMENT).match([], 3)
    confirmed = after([7], [*DOCUMENT[:21], 999, DOCUMENT[22]], DOCUMENT).match([], 3)
    assert confirmed.tokens == DOCUMENT[23:26]
    assert unconfirmed.length < 3
    assert confirmed.length > 20


RENAMED_ONCE = [*DOCUMENT[:8], 999, *DOCUMENT[9:]]


def test_a_replacement_is_expected_again():
    lookup = after([7], RENAMED_ONCE[:10], DOCUMENT)
    assert lookup.match([], 9).tokens == DOCUMENT[10:12]
    assert lookup.match(DOCUMENT[10:12], 9).tokens == [999]
    assert lookup.match([*DOCUMENT[10:12], 999, DOCUMENT[13]], 9).tokens == DOCUMENT[14:16]


def test_a_replacement_that_did_not_recur_is_forgotten():
    assert after([7], RENAMED_ONCE[:14], DOCUMENT).match([], 9).tokens == DOCUMENT[14:23]


def test_it_finds_its_place_after_an_insertion():
    output = [*DOCUMENT[:20], 991, 992, 993, 0]
    assert after([7], output, DOCUMENT).match([], 3).tokens == DOCUMENT[21:24]


def test_it_finds_its_place_after_a_long_deletion():
    output = [*DOCUMENT[:8], *DOCUMENT[88:91]]
    assert after([7], output, DOCUMENT).match([], 3).tokens == DOCUMENT[91:94]


@given(*[st.lists(st.integers(0, 3), min_size=size, max_size=30) for size in (1, 0, 0, 0)])
def test_any_text_gives_only_real_tokens(prompt, output, predicted, guesses):
    match = after(prompt, output, predicted).match(guesses, 4)
    assert set(match.tokens) <= {*prompt, *output, *predicted}
    assert match.length > 0 or not match.tokens


def steps_for_one_token(context):
    text = [1, 2] * context
    lookup, steps = after(text, [1, 2] * 20), []

    def count(frame, event, argument):
        steps.append(event)
        return count

    sys.settrace(count)
    try:
        lookup.read([*text, *[1, 2] * 20, 1])
        lookup.match([], 8)
    finally:
        sys.settrace(None)
    return len(steps)


def test_the_work_for_a_token_does_not_grow_with_the_context():
    assert steps_for_one_token(10_000) == steps_for_one_token(100)
