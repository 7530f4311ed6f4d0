from math import ceil

import pytest

from specdec_cli.backend._kv_blocks import sizes_within_block


@pytest.mark.parametrize("sizes", [(1, 2, 3), (2, 3, 4), (2, 7, 16), range(5, 17), (16,)])
def test_every_token_of_a_call_sees_as_many_cells_as_in_a_plain_step(sizes):
    for position in range(600):
        most, allowed = sizes_within_block(position, sizes)
        blocks = ceil((position + sizes[0]) / 256)
        assert allowed == [size for size in sizes if ceil((position + size) / 256) == blocks]
        alike = [ceil((position + row + sizes[0]) / 256) == blocks for row in range(allowed[-1])]
        assert most == sum(alike) > 0
