"""The common start of two token lists."""

from itertools import takewhile
from operator import eq

_NEAR = 64


def shared_length(one: list[int], other: list[int]) -> int:
    """It is quickest for long lists that differ only near their ends."""
    length = min(len(one), len(other))
    if one[:length] == other[:length]:
        return length
    known = max(length - _NEAR, 0)
    known = known if one[:known] == other[:known] else 0
    return known + sum(takewhile(bool, map(eq, one[known:], other[known:])))
