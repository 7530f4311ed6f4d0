"""What the kernels restate of llama.cpp's insides, against the pinned release's real headers."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from specdec_cli.backend.native import _build
from tests.support.llama_cpp_source import llama_cpp_source


def compiled(ours, program):
    theirs = (llama_cpp_source() / name for name in ("ggml/include", "ggml/src", "include", "src"))
    flags = ["-O1", "-w", "-fno-access-control", *(f"-I{folder}" for folder in (ours, *theirs))]
    source = Path(__file__).with_name("layouts.cpp")
    command = [*_build.compiler_command(), *flags, source, "-o", program]
    return subprocess.run(command, capture_output=True, text=True)


def test_structures_signatures_and_virtual_methods_match(tmp_path):
    done = compiled(_build.FOLDER, tmp_path / "layouts")
    assert done.returncode == 0, done.stderr
    subprocess.run(tmp_path / "layouts", check=True)


def test_a_field_that_has_moved_is_noticed(tmp_path):
    copy = shutil.copytree(
        _build.FOLDER, tmp_path / "native", ignore=shutil.ignore_patterns("*.so")
    )
    header = copy / "graph/ggml.h"
    header.write_text(header.read_text().replace("int index, count;", "int count, index;"))
    assert "ours::Thread, index" in compiled(copy, tmp_path / "layouts").stderr


@pytest.fixture
def ggml_h():
    return (llama_cpp_source() / "ggml/include/ggml.h").read_text()


def test_the_formats_have_ggmls_numbers(ggml_h):
    listed = re.search(r"enum class Type.*?}", (_build.FOLDER / "kernels.h").read_text(), re.S)[0]
    ours = set(re.findall(r"(\w+) = (\d+)", listed))
    assert ours and ours <= set(re.findall(r"GGML_TYPE_(\w+) *= (\d+)", ggml_h))


def test_the_steps_that_are_called_row_by_row_exist(ggml_h):
    listed = re.search(r"ROW_BY_ROW =(.*?);", (_build.FOLDER / "graph/seam.cpp").read_text(), re.S)
    ours = set(re.findall(r"\w+", listed[1]))
    assert ours and ours <= set(re.findall(r"GGML_OP_(\w+)", ggml_h))
