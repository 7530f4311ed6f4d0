"""The kernels' arithmetic is pinned, since users' seeded text depends on every bit of it.

A line of digests/expected.txt never changes once it is released. A new format adds a line.
"""

import subprocess
from pathlib import Path

import pytest

from specdec_cli.backend.native import _build

FOLDER = Path(__file__).with_name("digests")
NOT_ON_THIS_PROCESSOR = 77


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("digests") / "digests"
    compiler = [*_build.compiler_command(), "-O0", f"-I{_build.FOLDER}"]
    subprocess.run([*compiler, FOLDER / "digests.cpp", "-ldl", "-o", path], check=True)
    return path


@pytest.mark.parametrize("name", _build.INSTRUCTION_SETS)
def test_each_instruction_set_gives_the_released_bits(program, name):
    done = subprocess.run([program, _build.LIBRARY, name], stdout=subprocess.PIPE, text=True)
    if done.returncode == NOT_ON_THIS_PROCESSOR:
        pytest.skip(f"this processor cannot run {name}; .ci/emulate.py checks it")
    assert done.returncode == 0
    assert done.stdout.splitlines() == (FOLDER / "expected.txt").read_text().splitlines()
