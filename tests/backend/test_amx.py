"""A build whose AMX kernels crash. llama.cpp's other repacked weights stand in for AMX's."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.backend import _amx, _library
from specdec_cli.backend.native._build import LEAN_TOOLCHAIN
from tests.support.engines import loaded
from tests.support.tiny_models import write_tiny_model

# GCC 12 removes the stores past the first eight bytes, as it does in llama.cpp.
LOADS_A_CONFIGURATION = """
void configure() {
    struct { long first; int marker; char rest[52]; } tiles = {};
    tiles.marker = 0x12345678;
    asm volatile("" :: "m"(*(const void**)&tiles));
}
"""


@pytest.fixture(autouse=True)
def _stand_in(monkeypatch):
    monkeypatch.setattr(_amx, "_BUFFER_TYPE", "CPU_REPACK")
    monkeypatch.setattr(_amx, "problem", _amx.problem.__wrapped__)


@pytest.fixture
def crashing(tmp_path, monkeypatch):
    """Any further Python process ends with an illegal instruction."""
    (tmp_path / "sitecustomize.py").write_text("import signal; signal.raise_signal(signal.SIGILL)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_kernels_that_run_have_no_problem():
    assert _amx._BUFFER_TYPE in _amx._extra_buffer_types()
    assert _amx.problem() is None


@pytest.mark.parametrize(("quant", "avoided"), [("Q4_0", True), ("F16", False)])
def test_kernels_that_crash_are_avoided_and_the_cure_is_named(
    tmp_path, monkeypatch, capfd, crashing, quant, avoided
):
    monkeypatch.setattr(_library._log_shown, "is_set", lambda: True)
    model, reporter = write_tiny_model(tmp_path / "m.gguf", quant=quant), SilentReporter()
    with loaded(model, threads=1, kernels="flash", max_tokens=5, reporter=reporter) as generate:
        assert len(generate([1, 2, 3]).tokens) == 5
    assert "CPU_REPACK model buffer" not in capfd.readouterr().err
    assert any("pip install" in notice for notice in reporter.notices) == avoided


def test_the_toolchain_file_keeps_the_stores_that_configure_the_tiles(tmp_path):
    source = tmp_path / "src/ggml-cpu/amx/mmq.cpp"
    source.parent.mkdir(parents=True)
    source.write_text(LOADS_A_CONFIGURATION)
    (tmp_path / "src/CMakeLists.txt").write_text("add_library(ggml-cpu ggml-cpu/amx/mmq.cpp)")
    top = "cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\nadd_subdirectory(src)"
    (tmp_path / "CMakeLists.txt").write_text(top)
    cmake = shutil.which("cmake", path=sysconfig.get_path("scripts")) or "cmake"
    variables = os.environ | {"CMAKE_TOOLCHAIN_FILE": str(LEAN_TOOLCHAIN), "CXXFLAGS": "-O3 -S"}
    for arguments in ([".", "-DCMAKE_CXX_COMPILER_WORKS=ON"], ["--build", "."]):
        subprocess.run([cmake, *arguments], cwd=tmp_path, env=variables, check=True)
    (assembly,) = Path(tmp_path).rglob("mmq.cpp.o")
    assert str(0x12345678) in assembly.read_text()
