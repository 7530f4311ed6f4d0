import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.tiny_models import write_tiny_model

ROOT = Path(__file__).parents[1]
NO_COMPILER = {"CXX": "no-such-compiler"}


def build(kind, source, folder, variables):
    command = [sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder / kind]
    subprocess.run(command, cwd=source, env=os.environ | variables, check=True, capture_output=True)
    return next((folder / kind).iterdir())


def installed(folder, variables):
    """Unpacks a wheel that was made from the sdist, and returns a way to run it."""
    with tarfile.open(build("sdist", ROOT, folder, {})) as sdist:
        sdist.extraction_filter = getattr(tarfile, "data_filter", None)
        sdist.extractall(folder / "source")
    (source,) = (folder / "source").iterdir()
    assert not list(source.rglob("*.so"))
    with zipfile.ZipFile(build("wheel", source, folder, variables)) as wheel:
        wheel.extractall(folder / "site")

    def run(*arguments, code=0):
        command = [sys.executable, "-m", "specdec_cli", *arguments, "--json"]
        variables = os.environ | {"PYTHONPATH": str(folder / "site")}
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout), " ".join(done.stderr.split())

    return run


def test_the_wheel_runs_outside_the_checkout_with_its_kernels_profiles_and_suite(tmp_path):
    run = installed(tmp_path, {})
    paths = [Path(profile["path"]) for profile in run("profiles")[0]["profiles"]]
    assert {path.name for path in paths} == {path.name for path in (ROOT / "profiles").iterdir()}
    assert all(path.is_relative_to(tmp_path.resolve()) for path in paths)
    assert (tmp_path / "site/specdec_cli/backend/native/lean.cmake").exists()
    small = ("-m", write_tiny_model(tmp_path / "m.gguf"), "-t", "1", "-n", "4")
    answer, _ = run("generate", "Hello", *small, "--kernels", "native")
    assert (len(answer["tokens"]), answer["kernels"]) == (4, "native")
    report, _ = run("bench", *small, "--runs", "1")
    assert len(report["arms"][1]["categories"]) == 7


def test_without_a_compiler_it_installs_runs_and_says_what_to_install(tmp_path):
    run = installed(tmp_path, NO_COMPILER)
    hello = ("generate", "Hello", "-m", write_tiny_model(tmp_path / "m.gguf"), "-t", "1", "-n", "4")
    answer, notices = run(*hello)
    assert answer["kernels"] != "native"
    assert "apt install build-essential" in notices
    assert "not compiled" in str(run(*hello, "--kernels", "native", code=3))


@pytest.mark.parametrize(("variables", "fails"), [({}, False), (NO_COMPILER, True)])
def test_the_toolchain_file_names_the_compiler_to_install(variables, fails):
    cmake = shutil.which("cmake", path=sysconfig.get_path("scripts")) or "cmake"
    command = [cmake, "-P", ROOT / "lean.cmake"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert bool(done.returncode) == ("apt install build-essential" in done.stderr) == fails
