"""What release 0.2 wrote still opens, scripts get the same JSON, and a seed keeps its tokens."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from specdec_cli.commands._app import app
from specdec_cli.config._profiles import load_profile
from tests.releases import release_0_2 as release
from tests.releases.interfaces import flags_of, json_lines, keys_of, lost, output_of, run
from tests.releases.release_0_2 import KEPT, LINES

FLAGS = flags_of(app)
ANSWER = ("text", "tokens", "content", "reasoning", "prompt_tokens", "finish_reason")


def recorded(name):
    return json.loads((KEPT / f"{name}.json").read_text())


def picked(value, *keys):
    return {key: value.get(key) for key in keys}


def lost_between(old, new):
    return lost(keys_of(old), keys_of(new))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    assert release.write_inputs(folder) == recorded("models"), "the tiny models have changed"
    for path in KEPT.glob("*.yaml"):
        (folder / path.name).write_text(path.read_text().replace("FOLDER", str(folder)))
    shutil.copytree(KEPT / "decisions", folder / "decisions")
    return folder


@pytest.fixture(autouse=True)
def _among_the_inputs(inputs, monkeypatch, specdec_home):
    monkeypatch.chdir(inputs)
    monkeypatch.setenv("SPECDEC_HOME", str(inputs))  # Each model is calibrated once.


@pytest.mark.parametrize("command", recorded("flags"))
def test_each_flag_keeps_its_spelling_its_values_and_its_variable(command):
    assert set(recorded("flags")[command]) - set(FLAGS[command]) == set()


@pytest.mark.parametrize("name", LINES)
def test_an_old_command_line_runs_and_prints_the_old_keys(name):
    assert lost(recorded("keys")[name], keys_of(run(app, LINES[name]))) == {}


@pytest.mark.parametrize("name", release.SEEDED)
def test_a_seed_keeps_its_tokens(name):
    assert run(app, release.SEEDED[name])["tokens"] == recorded("tokens")[name]


def test_a_seed_keeps_its_tokens_under_rejection_with_a_head():
    assert release.tokens_with_head() == recorded("tokens")["head"]


def test_an_old_profile_gives_the_old_seeded_tokens():
    assert load_profile("profile.yaml").values.keys() == release.EVERY_PROFILE_KEY.keys()
    tokens = run(app, "generate Hello --profile profile.yaml")["tokens"]
    assert tokens == recorded("tokens")["profile"]


def test_a_converted_model_is_still_found():
    name = f"owner/tiny@{'c' * 40}:Q8_0"
    assert name in [model["name"] for model in run(app, "models")["models"]]
    assert len(run(app, f"generate Hello -m {name} --offline -t 1 -n 5")["tokens"]) == 5


def test_an_old_tuned_profile_runs():
    result = run(app, "generate Hello --profile tuned.yaml -n 5")
    assert (len(result["tokens"]), result["seed"]) == (5, 7)


@pytest.mark.parametrize("name", release.NEXT_TURNS)
def test_an_old_session_goes_on_as_it_would_have_and_loses_nothing(name):
    shutil.copy(KEPT / name, name)
    result = run(app, f"{release.NEXT_TURNS[name]} --session {name}")
    assert picked(result, *ANSWER) == picked(recorded("next-turns")[name], *ANSWER)
    old, new = (json.loads(path.read_text()) for path in (KEPT / name, Path(name)))
    assert len(new["messages"]) == len(old["messages"]) + 2
    assert picked(new, *old) | {"messages": new["messages"][:-2]} == old


def test_an_old_export_is_a_baseline_and_the_csv_keeps_its_columns():
    line = f"{LINES['bench']} --baseline '{KEPT / 'export.json'}' --max-regression 99.99"
    assert run(app, line)["gates"][-1]["gate"] == "max-regression"
    assert lost_between(recorded("export"), json.loads(Path("export.json").read_text())) == {}
    old, new = (
        next(csv.reader(path.read_text().splitlines()))
        for path in (KEPT / "export.csv", Path("export.csv"))
    )
    assert new[: len(old)] == old


def test_a_trace_keeps_its_keys_and_its_rounds():
    run(app, LINES["generate"])
    old, new = (json_lines((folder / "trace.jsonl").read_text()) for folder in (KEPT, Path()))
    assert lost_between(old, new) == {}
    same = ("round", "position", "tokens", "text", "drafted", "accepted", "finish_reason")
    assert [picked(line, *same) for line in new] == [picked(line, *same) for line in old]


def test_many_prompts_give_the_old_lines():
    old = json_lines((KEPT / "answers.jsonl").read_text())
    new = json_lines(output_of(app, release.MANY_PROMPTS, exit_code=1))
    assert lost_between(old, new) == {}

    def answers(line):
        turns = [line, *line.get("follow_ups", ())]
        return [picked(turn, "index", "id", *ANSWER) for turn in turns], "error" in line

    assert list(map(answers, new)) == list(map(answers, old))


def as_a_client_reads(reply):
    """What must not change in a reply, wherever a stream is cut into events."""
    events = reply["body"] if isinstance(reply["body"], list) else [reply["body"]]
    choices = [choice for event in events for choice in event.get("choices", ())]
    parts = [choice.get("delta") or choice.get("message") or choice for choice in choices]
    calls = [call["function"] for part in parts for call in part.get("tool_calls", ())]

    def joined(key, among):
        return "".join(each.get(key) or "" for each in among)

    def last(key):
        return next((event[key] for event in reversed(events) if event.get(key)), {})

    return {
        "status": reply["status"],
        **{key: joined(key, parts) for key in ("text", "content", "reasoning_content")},
        "call": (joined("name", calls), json.loads(joined("arguments", calls) or "null")),
        "finish_reason": joined("finish_reason", choices),
        **{key: last(key) for key in ("object", "tokens", "seed", "ignored_fields")},
        "usage": picked(last("usage"), "prompt_tokens", "completion_tokens", "total_tokens"),
        "error": picked(last("error"), "type", "param", "code"),
    }


@pytest.mark.parametrize("model", release.REQUESTS)
def test_the_server_gives_the_old_replies(model):
    old, new = recorded("replies")[model], release.replies_of(model)
    assert lost_between(old, new) == {}
    for name in old:
        assert as_a_client_reads(new[name]) == as_a_client_reads(old[name]), name


def test_a_stored_placement_is_kept_where_a_new_one_would_differ(monkeypatch, tmp_path):
    stored = recorded("gpus")["placement"]
    assert release.on_two_gpus(monkeypatch, 8, 20) == stored
    monkeypatch.setenv("SPECDEC_HOME", str(tmp_path))
    assert release.on_two_gpus(monkeypatch, 8, 20) != stored


def test_stored_batch_sizes_are_kept_where_timings_would_choose_others(monkeypatch):
    sizes = release.on_simulated_cuda(monkeypatch, curve=lambda size: 5e-3 * size)
    assert sizes == recorded("gpus")["widths"] == list(range(5, 17))
