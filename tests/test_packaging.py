import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.tiny_models import write_tiny_model

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_outside_the_checkout_with_its_profiles_and_suite(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    def run(*arguments):
        command = [sys.executable, "-m", "specdec_cli", *arguments, "--json"]
        variables = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables))

    paths = [Path(profile["path"]) for profile in run("profiles")["profiles"]]
    assert {path.name for path in paths} == {path.name for path in (ROOT / "profiles").iterdir()}
    assert all(path.is_relative_to(tmp_path.resolve()) for path in paths)
    model = write_tiny_model(tmp_path / "m.gguf")
    assert len(run("generate", "Hello", "-m", model, "-t", "1", "-n", "4")["tokens"]) == 4
    report = run("bench", "-m", model, "-t", "1", "-n", "4", "--runs", "1")
    assert len(report["arms"][1]["categories"]) == 7
