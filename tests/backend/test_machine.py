import os
import socket

import psutil
import pytest

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._cores import cgroup_quota, usable_cores
from specdec_cli.backend.placement import _devices
from specdec_cli.backend.placement._devices import Device
from specdec_cli.config._settings import Settings
from specdec_cli.engine.loading._placement import place_models
from tests.support.stand_in_gpus import stand_in_gpu

GPU = Device(1, "cuda", "CUDA0", "A card", 8, 8)
SECOND_GPU = Device(2, "cuda", "CUDA1", "A card", 8, 8)
INTEGRATED = Device(3, "vulkan", "Vulkan0", "On the chip", 8, 8, integrated=True)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"jobs/cpu.max": "300000 100000", "jobs/one/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_container_quotas(tmp_path, files, cores):
    for name, text in {"membership": "0::/jobs/one\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_quota(tmp_path, tmp_path / "membership") == cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity masks here")
def test_an_affinity_mask_limits_the_threads():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.fixture
def place(monkeypatch):
    def place(present, reporter=None, **values):
        monkeypatch.setattr(_devices, "accelerators", lambda: present)
        return place_models(Settings(target="m.gguf", **values), reporter or SilentReporter())

    return place


def test_auto_puts_both_models_on_the_discrete_gpus(place):
    target, draft = place((INTEGRATED, GPU, SECOND_GPU))
    assert target == draft == _devices.Placement((GPU, SECOND_GPU), -1)


def test_a_card_that_two_backends_see_counts_once(place):
    cards = [
        Device(0, kind.lower(), f"{kind}{index}", "A card", 8, 8, bus_id=f"0000:0{index}:00.0")
        for kind, index in (("CUDA", 0), ("Vulkan", 0), ("Vulkan", 1))
    ]
    assert place(cards)[0].devices == (cards[0], cards[2])
    assert place(cards, device="vulkan")[0].devices == (cards[1], cards[2])
    on_chip = Device(4, "rocm", "ROCm0", "On the chip", 8, 8, integrated=True)
    assert place((on_chip, INTEGRATED))[0].devices == (on_chip,)


def test_an_intel_mac_runs_on_its_cpu_unless_metal_is_asked_for(place, monkeypatch):
    metal = (Device(1, "metal", "MTL0", "A card", 8, 8),)
    monkeypatch.setattr(_devices, "processor_name", lambda: "Apple M2")
    assert place(metal)[0].devices == metal
    monkeypatch.setattr(_devices, "processor_name", lambda: "Intel(R) Core(TM) i9-9880H")
    assert list(map(str, place(metal))) == ["cpu", "cpu"]
    assert place(metal, device="metal")[0].devices == place(metal, gpu_layers=9)[0].devices == metal


def test_a_device_is_described_as_ggml_describes_it():
    handle = stand_in_gpu().handle
    found = _devices._describe(handle)
    assert (found.kind, found.name, found.bus_id) == ("cpu", "CPU", None)
    assert found.total_bytes == psutil.virtual_memory().total


def test_layers_and_devices_can_be_chosen(place):
    target, draft = place((GPU, SECOND_GPU), device="CUDA1", gpu_layers=20, draft_gpu_layers=0)
    assert (target.devices, target.layers, str(draft)) == ((SECOND_GPU,), 20, "cpu")


@pytest.mark.parametrize(
    ("values", "switch"),
    [({"device": "cuda"}, "CUDA"), ({"device": "metal"}, "METAL"), ({"gpu_layers": 9}, "")],
)
def test_a_missing_device_is_an_error_with_the_install_command(place, values, switch):
    with pytest.raises(EnvironmentFailure, match=f"-DGGML_{switch}.* pip install"):
        place((), **values)


@pytest.mark.parametrize("values", [{"device": "toaster"}, {"rpc": "nowhere"}, {"rpc": "a:1,b:0"}])
def test_what_is_no_device_at_all_is_bad_input(place, values):
    with pytest.raises(BadInput, match=f"--{next(iter(values))}"):
        place((), **values)


def test_a_gpu_that_the_build_cannot_use_gets_a_notice(place, monkeypatch):
    monkeypatch.setattr(_devices.shutil, "which", lambda tool: tool == "nvidia-smi")
    reporter = SilentReporter()
    place((), reporter, device="cpu")
    assert reporter.notices == []
    place((), reporter)
    assert "pip install" in reporter.notices[0]


def test_an_unreachable_rpc_server_is_a_failure_of_the_environment(place):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(EnvironmentFailure, match="unreachable"):
            place((), rpc=f"127.0.0.1:{deaf.getsockname()[1]}")
