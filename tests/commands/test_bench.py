import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from specdec_cli._errors import BadInput, CheckFailed
from specdec_cli.commands._app import app
from tests.bench.fakes import FakeTestbed, stand_in_server
from tests.support.tiny_models import write_tiny_model


@pytest.fixture
def bench(monkeypatch, tmp_path):
    """Run the command on the fake testbed, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def bench(line, testbed=None):
        testbed = testbed or FakeTestbed({"small": 1.5, "lookup": 1.1})
        for name in ("engine.loading._files.ModelFiles", "evaluation.bench._testbed.Testbed"):
            monkeypatch.setattr(f"specdec_cli.{name}", lambda *given: testbed)
        return CliRunner().invoke(app, ["bench", "-m", "big", *line.split()])

    return bench


def run_installed(*arguments):
    command = [sys.executable, "-m", "specdec_cli", "bench", "-t", "1", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)


def test_each_combination_is_an_arm_and_json_is_alone_on_stdout(bench):
    result = bench("--draft small --draft lookup -k 1,auto --accept exact,rejection -n 4 --json")
    report = json.loads(result.stdout)
    names = [arm["name"] for arm in report["arms"]]
    assert names[:4] == ["plain", "small k=1", "small k=1 rejection", "small k=auto"]
    assert len(names) == 1 + 2 * 2 * 2
    assert report["schema"] == 1
    assert report["arms"][1]["categories"]["edit"]["speedup"] == pytest.approx(1.5)
    assert "By arm" in result.stderr


def test_the_suite_and_a_file_have_their_own_default_sizes(bench, tmp_path):
    (tmp_path / "mine.txt").write_text("One\nTwo\n")
    sizes = []
    for line in ("--json", "--json --prompts mine.txt"):
        found = json.loads(bench(line).stdout)["environment"]
        sizes.append((found["prompts"]["count"], found["runs"], found["settings"]["max_tokens"]))
    assert sizes == [(7, 3, 48), (2, 1, 128)]


def test_an_export_is_the_next_runs_baseline_and_a_failure_is_exported_too(bench, tmp_path):
    assert "Use `--draft small`" in bench("--draft small --export old.json").stdout
    assert bench("--draft small --baseline old.json").exit_code == 0
    assert bench("--draft small --baseline old.json --export old.json").exit_code == 0
    line = "--draft small --baseline old.json --max-regression 10 --export new.json"
    failure = bench(line, FakeTestbed({"small": 1.2})).exception
    assert isinstance(failure, CheckFailed)
    assert "max-regression failed: small k=auto went from 1.50x to 1.20x" in str(failure)
    assert json.loads((tmp_path / "new.json").read_text())["gates"][-1]["passed"] is False


def test_ctrl_c_exports_what_was_finished(bench, tmp_path):
    result = bench("--draft small --export out.json", FakeTestbed(interrupt_at=9))
    report = json.loads((tmp_path / "out.json").read_text())
    assert result.exit_code == 130
    assert (report["partial"], report["arms"][1]["answers"]) == (True, 4)
    assert "Partial result" in result.stderr


def test_ctrl_c_does_not_put_half_a_run_in_the_baselines_place(bench, tmp_path):
    assert bench("--draft small --export old.json").exit_code == 0
    whole = (tmp_path / "old.json").read_text()
    line = "--draft small --baseline old.json --export old.json --export out.md"
    assert bench(line, FakeTestbed(interrupt_at=9)).exit_code == 130
    assert (tmp_path / "old.json").read_text() == whole and (tmp_path / "out.md").exists()


def test_the_next_run_clears_what_a_killed_export_left(bench, tmp_path):
    dying = (
        "import os, pathlib; from specdec_cli._storage import replacing\n"
        "with replacing(pathlib.Path('out.json')) as scratch: scratch.write_text('{'); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", dying])
    assert [path.suffix for path in tmp_path.glob("out.*")] == [".partial"]
    assert bench("--draft small --export out.json").exit_code == 0
    assert [path.name for path in tmp_path.glob("out.*")] == ["out.json"]


def test_the_models_own_sampling_is_measured_and_compared_with_the_baselines(bench):
    def recommending(temperature):
        return FakeTestbed(metadata={"general.sampling.temp": temperature})

    line = "--draft small --sampling model --top-k 5 --reasoning off"
    report = json.loads(bench(f"{line} --json --export old.json", recommending(0.6)).stdout)
    expected = {"temperature": 0.6, "top_k": 5, "reasoning": "off"}
    assert report["environment"]["settings"].items() >= expected.items()
    assert bench(f"{line} --baseline old.json", recommending(0.6)).exit_code == 0
    failure = bench(f"{line} --baseline old.json", recommending(0.7)).exception
    assert "temperature was 0.6, not 0.7" in str(failure)


def test_a_schema_reaches_every_arm_and_is_not_exported_over(bench, tmp_path):
    (tmp_path / "shape.json").write_text('{"type": "array"}')
    line = "--draft small --draft lookup --json-schema shape.json --limit 1"
    with stand_in_server() as (url, requests):
        report = json.loads(bench(f"{line} --server plain={url} --json").stdout)
    assert report["environment"]["settings"]["json_schema"] == {"type": "array"}
    assert requests[-1]["json_schema"] == {"type": "array"}
    assert "write over the schema" in str(bench(f"{line} --export shape.json").exception)


def test_a_server_joins_as_an_arm(bench):
    with stand_in_server() as (url, _):
        result = bench(f"--server peer={url} --limit 2 --json")
    assert json.loads(result.stdout)["arms"][1]["versus"]["peer"]["speedup"] == pytest.approx(2.2)
    assert "peer drafted nothing" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-k 1,many", "--draft-tokens"),
        ("-k 1,,2", "-k has an empty item"),
        ("--accept exact,fast", "--accept"),
        ("--draft 8", "-k 8"),
        ("--runs 0", "--runs"),
        ("--limit 0", "--limit"),
        ("--prompts missing.jsonl", "missing.jsonl does not exist"),
        ("--export missing/out.json", "cannot be written"),
        ("--baseline missing.json", "missing.json does not exist"),
        ("--server peer", "NAME=URL"),
        ("--reasoning never", "--reasoning"),
        ("--grammar missing.gbnf", "missing.gbnf"),
    ],
)
def test_bad_input_is_refused_before_anything_is_loaded(bench, line, message):
    testbed = FakeTestbed()
    failure = bench(line, testbed).exception
    assert isinstance(failure, BadInput)
    assert message in str(failure)
    assert testbed.loaded is None


def test_real_kernels_give_identical_output_and_a_failed_gate_exits_1(tmp_path):
    target = write_tiny_model(tmp_path / "target.gguf")
    draft = write_tiny_model(tmp_path / "draft.gguf", noise=0.1)
    (tmp_path / "turns.jsonl").write_text('{"turns": ["Hello", "And then?"]}')
    done = run_installed(
        *("-m", target, "--draft", draft, "--draft", "none", "-k", "3", "-n", "24", "--json"),
        *("--prompts", tmp_path / "turns.jsonl", "--runs", "2", "--min-speedup", "1000"),
    )
    assert done.returncode == 1, done.stderr
    assert "min-speedup failed: draft k=3" in done.stderr
    plain, speculative, control = json.loads(done.stdout)["arms"]
    assert speculative["identical"] and control["identical"]
    assert speculative["accepted"] > 0 == control["drafted"]
    assert speculative["decoded_tokens"] == plain["decoded_tokens"] == 4 * 23
    first, second = speculative["samples"][:2]
    assert (first["rounds"], first["accepted"]) == (second["rounds"], second["accepted"])
