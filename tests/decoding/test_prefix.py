import pytest

from specdec_cli.decoding._prefix import shared_length


@pytest.mark.parametrize("shared", [0, 1, 7, 8, 9, 511, 512, 4095, 4096, 8777])
def test_two_lists_part_at_their_first_difference_or_at_an_end(shared):
    start = list(range(shared))
    assert shared_length([*start, -1] + [0] * 5000, (*start, -2, *[0] * 5000)) == shared
    assert shared_length(start, [*start, 0]) == shared_length([*start, 0], start) == shared
