"""Cost curves of unlike machines, so that the policy's constants suit no single one."""

from dataclasses import dataclass

import numpy as np

from specdec_cli.decoding._costs import Costs


@dataclass(frozen=True)
class Machine:
    target: Costs
    draft: Costs


def _costs(milliseconds: dict[int, float], prefill: float, *, padded: bool = False) -> Costs:
    """From a call's milliseconds at a few widths, and a prompt token's."""
    widths = range(1, max(milliseconds) + 1)
    charged = [min(at for at in milliseconds if at >= width) for width in widths]
    times = np.interp(charged if padded else widths, [*milliseconds], [*milliseconds.values()])
    by_size = dict(zip(widths, (times / 1000).tolist(), strict=True))
    return Costs(by_size, prefill_per_token=prefill / 1000)


_VNNI_DRAFT = _costs({1: 3.5, 4: 4, 8: 5.5, 16: 9.5, 32: 18}, 0.6)

# The targets' curves on processors are rounded from the default model's on two cores. The drafts',
# and some of the widest calls, are estimates. The GPUs are made up.
MACHINES = {
    "AVX-512 VNNI, Q4_K_M": Machine(
        _costs({1: 35, 4: 45, 8: 72, 16: 121, 32: 230}, 7), _VNNI_DRAFT
    ),
    "AVX-512 VNNI, Q8_0": Machine(_costs({1: 52, 4: 52, 8: 68, 16: 116, 32: 220}, 7), _VNNI_DRAFT),
    "AVX2, Q4_K_M": Machine(
        _costs({1: 40, 4: 69, 8: 128, 16: 222, 32: 400}, 11.5),
        _costs({1: 4.6, 4: 8.4, 8: 12, 16: 22, 32: 40}, 1.2),
    ),
    "AVX2, SmolLM3": Machine(
        _costs({1: 58, 2: 74, 4: 120, 8: 205, 16: 370, 32: 670}, 19),
        _costs({1: 6.1, 2: 6.6, 4: 10.3, 8: 16.6, 16: 30, 32: 59}, 1.4),
    ),
    "llama.cpp's CPU kernels": Machine(
        _costs({1: 69, 4: 147, 8: 329, 16: 414}, 16), _costs({1: 13, 4: 30, 8: 45}, 3.6)
    ),
    "GPU, flat": Machine(_costs({1: 10, 16: 12}, 0.3), _costs({1: 1.5, 8: 1.6}, 0.04)),
    "GPU, padded": Machine(
        _costs({4: 10, 8: 12, 16: 16}, 0.3, padded=True), _costs({8: 1.6}, 0.04, padded=True)
    ),
}
