import pytest

from specdec_cli.backend._cores import fast_cores


def describe(devices, name, values):
    for cpu, value in enumerate(values):
        path = devices / f"system/cpu/cpu{cpu}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")


@pytest.mark.parametrize(("allowed", "cores"), [(range(8), 2), ((0, 1, 6), 1), ((5, 6), None)])
def test_intels_efficiency_cores_and_second_threads_are_left_out(tmp_path, allowed, cores):
    describe(tmp_path, "topology/thread_siblings_list", ["0-1", "0-1", "2-3", "2-3", 4, 5, 6, 7])
    (tmp_path / "cpu_core").mkdir()
    (tmp_path / "cpu_core" / "cpus").write_text("0-2,3\n")
    assert fast_cores(set(allowed), tmp_path) == cores


@pytest.mark.parametrize(
    ("capacities", "cores"), [([400, 400, 870, 1024], 2), ([1024] * 4, None), ([], None)]
)
def test_arms_little_cores_are_left_out(tmp_path, capacities, cores):
    describe(tmp_path, "cpu_capacity", capacities)
    assert fast_cores({0, 1, 2, 3}, tmp_path) == cores
