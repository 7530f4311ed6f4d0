"""A build whose libraries do not load, and the advice that it gets."""

import os
import subprocess
import sys

import pytest

from specdec_cli.backend import _install
from specdec_cli.backend.placement import _devices

NEEDS = b"\0libcudart.so.98\0libcublas.so.98\0libcuda.so.99\0"


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(tmp_path))
    return lambda name, data=b"\0": (tmp_path / name).write_bytes(data)


def test_a_cuda_build_without_its_runtime_names_every_missing_library(build):
    build("libggml-cuda.so", NEEDS)
    build("libllama.so")
    ran = subprocess.run(
        [sys.executable, "-m", "specdec_cli", "doctor"],
        capture_output=True,
        text=True,
        env=os.environ | {"COLUMNS": "300"},
    )
    assert ran.returncode == 3
    assert "libcudart.so.98, libcublas.so.98, libcuda.so.99" in ran.stderr
    assert "pip install" not in ran.stderr


def test_what_loads_is_not_blamed(build, monkeypatch):
    build("libggml-cuda.so.0", NEEDS)
    monkeypatch.setattr(_install, "_loads", lambda name: name != "libcuda.so.99")
    advice = _install.load_failure(OSError())
    assert "driver" in advice
    assert "cublas" not in advice


def test_windows_does_not_say_what_it_misses_so_the_file_is_asked(build):
    build("ggml-cuda.dll", b"\0cudart64_98.dll\0cublas64_98.dll\0")
    build("ggml-cuda.lib")
    assert "cudart64_98.dll, cublas64_98.dll" in _install.load_failure(OSError("or a dependency"))


@pytest.mark.parametrize(
    ("library", "switch"),
    [("libggml-cuda.so", "CUDA"), ("libggml-hip.so", "HIP"), ("libggml-metal.0.dylib", "METAL")],
)
def test_no_advice_drops_the_gpu_from_a_build(build, library, switch):
    build(library)
    assert f"-DGGML_{switch}=ON" in _install.load_failure(OSError("undefined symbol"))
    assert f"-DGGML_RPC=ON -DGGML_{switch}=ON" in _install.install_command("rpc")


def test_a_broken_cpu_build_is_reinstalled_as_it_was(build):
    build("libggml-cpu.so")
    advice = _install.load_failure(OSError("file too short"))
    assert "file too short" in advice
    assert "pip install" in advice
    assert "CMAKE_ARGS" not in advice


def test_a_cuda_build_that_sees_no_gpu_is_not_told_to_reinstall(build):
    assert "pip install" in _devices.remedy("cuda")
    build("libggml-cuda.so")
    assert "driver" in _devices.remedy("cuda")
    assert "pip install" not in _devices.remedy("cuda")
