"""`bench --parallel`, on a real engine."""

import csv
import json

import pytest
from typer.testing import CliRunner

from specdec_cli._errors import CheckFailed
from specdec_cli.commands._app import app
from specdec_cli.engine._batch import Batch
from tests.bench.fakes import stand_in_server


@pytest.fixture
def bench(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set.txt").write_text("".join(f"Question {number}\n" for number in range(6)))
    line = [
        "bench",
        *map(str, pair),
        "--prompts",
        "set.txt",
        "-n",
        "5",
        "--parallel",
        "3",
        "--json",
    ]
    return lambda *flags: CliRunner().invoke(app, [*line, *flags])


def test_clients_get_their_own_answers_from_each_engine_and_from_a_server(bench, tmp_path):
    with stand_in_server() as (url, requests):
        result = bench("--server", f"plain-peer={url}", "--export", "out.csv")
    assert result.exit_code == 0, result.output
    alone, batched, server = json.loads(result.stdout)["parallel"]
    assert [each["at_once"] for each in (alone, batched, server)] == [1, 3, None]
    assert len(requests) == 1 + 6 + 3 * 6  # The warm-up, each prompt alone, and three runs.
    for each in (alone, batched, server):
        assert (each["clients"], each["answers"], each["identical_answers"]) == (3, 18, 18)
        assert [run["tokens"] for run in each["runs"]] == [6 * 5] * 3
        seconds = sum(run["wall_seconds"] for run in each["runs"])
        assert each["tokens_per_second"] == pytest.approx(90 / seconds)
        assert 0 <= each["first_token_seconds"] < seconds
    speed = batched["tokens_per_second"]
    assert batched["speedup_low"] < batched["speedup"] < batched["speedup_high"]
    assert batched["speedup"] == pytest.approx(speed / alone["tokens_per_second"])
    lead = batched["versus"]["plain-peer"]["speedup"]
    assert lead == pytest.approx(speed / server["tokens_per_second"])
    assert "With 3 clients, batching writes" in json.loads(result.stdout)["recommendation"]
    assert "With 3 clients, against servers" in result.stderr
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["at_once"] for row in rows if row["clients"]] == ["1", "3", ""]


def test_an_answer_that_its_neighbours_change_fails_the_gate(bench, monkeypatch):
    step = Batch.step

    def leaky(self):
        outcomes = step(self)
        for generation, _ in outcomes[1:]:
            generation.stats.tokens[0] += 1
        return outcomes

    monkeypatch.setattr(Batch, "step", leaky)
    result = bench("--runs", "1")
    assert isinstance(result.exception, CheckFailed) and "3 at once" in str(result.exception)
    assert [each["identical"] for each in json.loads(result.stdout)["parallel"]] == [True, False]
