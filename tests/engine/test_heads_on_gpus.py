"""A GPU pads the target's calls, and a head must not take the padding's hidden states for text."""

import pytest

from specdec_cli.backend.placement import _devices
from tests.support.engines import loaded
from tests.support.stand_in_gpus import SimulatedCuda
from tests.support.tiny_heads import counting, write_pair

no_gpu = pytest.mark.skipif(not _devices.accelerators(), reason="this build sees no accelerator")
REAL = [False, pytest.param(True, marks=[pytest.mark.accelerator, no_gpu], id="accelerator")]


@pytest.mark.parametrize("real", REAL)
@pytest.mark.parametrize("kind", ["mtp", "assistant", "eagle3", "dflash"])
def test_a_right_head_is_accepted_beside_a_padded_target(tmp_path, monkeypatch, kind, real):
    if not real:
        SimulatedCuda(monkeypatch, kernels_from=(2, 3, 4))
    pair = write_pair(tmp_path, kind, quant="Q8_0")
    with loaded(*pair, threads=1, lookup=False, draft_tokens=2, max_tokens=40) as generate:
        assert generate.files.placement.devices
        assert real or generate.models.describe()["widths"][0] >= 4
        stats = generate(counting(40))
    assert stats.tokens == counting(80)[40:]
    assert stats.total.accepted == stats.total.drafted > 20
