"""Keeps a device's call within one block of the KV cache.

llama.cpp rounds the cache's length up to a multiple of 256, and attention on a GPU divides its
work by that length. So a token's logits stay the same only if its call, padding included, ends in
the block where a plain step for that token would end.
"""

from collections.abc import Sequence

BLOCK = 256


def sizes_within_block(position: int, sizes: Sequence[int]) -> tuple[int, list[int]]:
    """Returns the most real tokens that a call at `position` may hold, and the sizes it may have.

    `sizes` are the exact batch sizes in rising order. A plain step has the first, which always
    remains.
    """
    plain_end = position + sizes[0]
    room = -plain_end % BLOCK
    allowed = [size for size in sizes if size <= sizes[0] + room]
    return min(room + 1, allowed[-1]), allowed
