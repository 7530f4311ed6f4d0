"""The common start of two token lists."""

from collections.abc import Sequence

_STRIDES = (4096, 512, 64, 8, 1)


def shared_length(one: list[int], other: Sequence[int]) -> int:
    """Slices compare at C speed, so this is quick wherever two long lists part."""
    other = other if isinstance(other, list) else list(other)
    shared, length = 0, min(len(one), len(other))
    for stride in _STRIDES:
        while (end := shared + stride) <= length and one[shared:end] == other[shared:end]:
            shared = end
    return shared
