"""What release 0.1 wrote still opens, and what scripts rely on is still there."""

import csv
import json
from pathlib import Path

import pytest

from specdec_cli.commands._app import app
from specdec_cli.config._profiles import load_profile
from specdec_cli.config._settings import Settings
from tests.releases.interfaces import flags_of, keys_of, lost, run
from tests.releases.release_0_1 import EVERY_PROFILE_KEY, LINES, write_inputs

RELEASE = Path(__file__).with_name("0.1")
FLAGS = flags_of(app)


def recorded(name):
    return json.loads((RELEASE / name).read_text())


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    write_inputs(folder)
    for path in RELEASE.glob("*.yaml"):
        (folder / path.name).write_text(path.read_text().replace("FOLDER", str(folder)))
    return folder


@pytest.fixture(autouse=True)
def _among_the_inputs(inputs, monkeypatch, specdec_home):
    monkeypatch.chdir(inputs)
    monkeypatch.setenv("SPECDEC_HOME", str(inputs))  # Each model is calibrated once.


@pytest.mark.parametrize("command", LINES)
def test_each_flag_keeps_its_spelling_its_values_and_its_variable(command):
    assert set(recorded("flags.json")[command]) - set(FLAGS[command]) == set()


@pytest.mark.parametrize("command", LINES)
def test_an_old_command_line_runs_and_prints_the_old_keys(command):
    assert lost(recorded("keys.json")[command], keys_of(run(app, LINES[command]))) == {}


def test_an_old_profile_gives_the_old_seeded_tokens():
    assert load_profile("profile.yaml").values.keys() == EVERY_PROFILE_KEY.keys()
    tokens = run(app, "generate Hello --profile profile.yaml")["tokens"]
    assert tokens == recorded("profile-tokens.json")


def test_an_old_tuned_profile_runs():
    settings = Settings(**load_profile("tuned.yaml").values)
    assert (settings.temperature, settings.template_vars) == (0.8, {"mood": 1})
    assert len(run(app, "generate Hello --profile tuned.yaml -n 5")["tokens"]) == 5


def test_an_old_export_is_a_baseline_and_the_csv_keeps_its_columns():
    line = f"{LINES['bench']} --baseline '{RELEASE / 'export.json'}' --max-regression 99.99"
    report = run(app, line)
    assert report["gates"][-1]["gate"] == "max-regression"
    old, new = (
        next(csv.reader(path.read_text().splitlines()))
        for path in (RELEASE / "export.csv", Path("export.csv"))
    )
    assert new[: len(old)] == old


def test_a_trace_keeps_its_keys():
    run(app, LINES["generate"])
    old, new = (
        keys_of([json.loads(line) for line in path.read_text().splitlines()])
        for path in (RELEASE / "trace.jsonl", Path("trace.jsonl"))
    )
    assert lost(old, new) == {}
