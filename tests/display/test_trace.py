import json
import os
import resource
from pathlib import Path

import pytest

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.display.answer._trace import open_trace
from tests.display.fakes import Script, capital


def write_all(path, script):
    with open_trace(path) as trace:
        for finished in script.rounds:
            trace.write(finished, script.label)


def test_each_round_after_the_first_is_on_disk_at_once(tmp_path):
    path, script = tmp_path / "trace.jsonl", capital()
    path.write_text("an earlier run\n" * 500)
    with open_trace(path) as trace:
        for finished in script.rounds:
            trace.write(finished, script.label)
            assert len(path.read_text().splitlines()) == finished.index


def test_the_lines_add_up_to_the_totals(tmp_path):
    path, script = tmp_path / "trace.jsonl", capital()
    write_all(path, script)
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    stats = Statistics.of(script.rounds)
    assert [line["schema"] for line in lines] == [1] * stats.rounds
    for key in ("drafted", "accepted", "rejected"):
        assert sum(line[key] for line in lines) == getattr(stats.total, key)
    assert sum(line["verify_seconds"] for line in lines) == stats.verify_seconds
    assert [token for line in lines for token in line["tokens"]] == stats.tokens[1:]
    assert lines[1]["guesses"] == [
        {"token": 6, "text": " is", "source": "lookup", "confidence": 0.5}
    ]
    assert (lines[0]["rejection"]["guess"], lines[1]["rejection"]) == (" France", None)
    assert lines[-1]["finish_reason"] == "eos"


def test_a_one_token_answer_leaves_an_empty_trace(tmp_path):
    write_all(tmp_path / "trace.jsonl", Script())
    assert (tmp_path / "trace.jsonl").read_text() == ""


def test_a_run_that_fails_early_changes_no_file(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("kept")
    with pytest.raises(KeyboardInterrupt), open_trace(old), open_trace(new):
        raise KeyboardInterrupt
    assert old.read_text() == "kept" and not new.exists()


@pytest.mark.parametrize("name", ["missing/trace.jsonl", "."])
def test_an_unwritable_path_is_refused_on_opening(tmp_path, name):
    with pytest.raises(BadInput, match="--trace"), open_trace(tmp_path / name):
        pass


def test_a_device_can_take_the_trace():
    with open_trace(Path(os.devnull)) as trace:
        trace.write(capital().rounds[1], str)
    assert not trace.clears_first


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_a_failure_of_the_environment():
    with pytest.raises(EnvironmentFailure, match="Free some space"):
        write_all(Path("/dev/full"), capital())


def test_a_disk_that_fills_within_a_line_leaves_whole_lines(tmp_path):
    path = tmp_path / "trace.jsonl"
    write_all(path, capital())
    first = path.read_bytes().splitlines(keepends=True)[0]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(EnvironmentFailure, match="Free some space"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(first) + 50, limits[1]))
            write_all(path, capital())
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == first
