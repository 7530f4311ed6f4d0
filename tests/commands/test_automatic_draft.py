"""`--draft auto`, a run without `--draft`, and `drafts`, inside the test's process."""

import json
import shutil
from types import SimpleNamespace

import gguf
import pytest
from typer.testing import CliRunner

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._runner import Runner
from specdec_cli.backend._weights import Weights
from specdec_cli.commands._app import app
from specdec_cli.engine.loading import _automatic_draft, _draft_trial
from specdec_cli.models._space import format_size
from tests.support.tiny_checkpoints import write_checkpoint
from tests.support.tiny_models import write_tiny_model

SHORT = "-t 1 -n 12"
TARGET = "own/Tiny-8B-GGUF:F32"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, hub, specdec_home, tmp_path_factory):
    monkeypatch.chdir(tmp_path)
    write_tiny_model(tmp_path / "target.gguf")
    calibrations = tmp_path_factory.getbasetemp() / "calibrations-of-automatic-drafts"
    calibrations.mkdir(exist_ok=True)
    specdec_home.mkdir()
    (specdec_home / "calibration").symlink_to(calibrations)


@pytest.fixture
def no_trial(monkeypatch):
    """It takes a second to start a process."""
    monkeypatch.setattr(_draft_trial, "_run_apart", lambda path: None)


@pytest.fixture
def small(tmp_path):
    return write_tiny_model(tmp_path / "small.gguf", quant="Q8_0")


@pytest.fixture
def published(hub, small, specdec_home, no_trial):
    """A profile pairs two models that are only on the hub."""
    hub.publish("own/Tiny-8B-GGUF", {"Tiny-8B-F32.gguf": small.with_name("target.gguf")})
    hub.publish("own/Tiny-1B-GGUF", {"Tiny-1B-Q8_0.gguf": small})
    small.unlink()
    (specdec_home / "profiles").mkdir()
    (specdec_home / "profiles" / "tiny.yaml").write_text(
        f"target: {TARGET}\ndraft: own/Tiny-1B-GGUF:Q8_0\ndraft_size: 100 kB"
    )


def run(line):
    result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
    return SimpleNamespace(**json.loads(result.stdout.splitlines()[0]), said=result.stderr)


def generate(flags="", target="target.gguf"):
    return run(f"generate Hello -m {target} {SHORT} {flags}")


def size_of(hub, repo):
    (files,) = hub.repos[repo].commits.values()
    return format_size(sum(map(len, files.values())))


def test_a_small_model_on_disk_is_taken_and_changes_no_token(small, hub):
    automatic, lookup = generate("-k 3"), generate("--draft lookup")
    assert (automatic.draft, lookup.draft, hub.requests) == ("small", None, [])
    assert automatic.tokens == lookup.tokens
    assert automatic.stats["by_source"]["draft"]["accepted"] > 0
    assert automatic.said.count("Drafting with small (") == 1
    assert "small" not in lookup.said + generate("-q").said


@pytest.mark.parametrize(
    ("flags", "draft"),
    [
        ("--accept rejection --temp 1 -k 2", None),
        ("--accept threshold", None),
        ("-k 0", None),
        ("--draft none", None),
        ("--accept rejection --temp 1 --draft AUTO", "small"),
    ],
)
def test_only_exact_gets_a_draft_unasked(small, no_trial, flags, draft):
    assert generate(flags).draft == draft


def test_the_run_that_downloads_the_target_downloads_its_draft(published, hub):
    first = generate(target=TARGET)
    assert (first.draft, len(hub.downloads)) == ("Tiny-1B-Q8_0", 2)
    assert f"Fetching Tiny-1B-Q8_0 ({size_of(hub, 'own/Tiny-1B-GGUF')})" in first.said
    hub.requests.clear()
    assert (generate(target=TARGET).draft, hub.requests) == ("Tiny-1B-Q8_0", [])


def test_the_size_that_is_announced_is_that_of_the_source_that_answers(
    published, hub, specdec_home, tmp_path
):
    folder = write_checkpoint(tmp_path / "checkpoint")
    hub.publish("own/Tiny-1B", {path.name: path for path in folder.iterdir()})
    (specdec_home / "profiles" / "tiny.yaml").write_text(
        f"target: {TARGET}\ndraft: [own/Gone-GGUF:Q8_0, own/Tiny-1B:Q8_0]\ndraft_size: 10 kB"
    )
    said = generate("-q", TARGET).said
    assert said.count("Fetching") == 1 and f"({size_of(hub, 'own/Tiny-1B')})" in said

    shutil.rmtree(specdec_home / "converted")
    assert "To convert Gone-Q8_0 without a download" in generate(target=TARGET).said


@pytest.mark.parametrize("fetch", [f"pull --with-draft {TARGET}", None])
def test_a_later_run_downloads_nothing_but_says_how(published, hub, fetch):
    assert len(run(f"pull {TARGET}").paths) == 1
    hub.requests.clear()
    without, offline = generate(target=TARGET), generate("--draft auto --offline", TARGET)
    (listed,) = run(f"drafts {TARGET}").drafts
    assert (without.draft, offline.draft, listed["on_disk"], hub.requests) == (
        None,
        None,
        False,
        [],
    )
    (line,) = [line for line in without.said.splitlines() if "100.0 kB" in line]
    assert "--draft auto" in line and line.endswith(f"specdec pull --with-draft {TARGET}")
    if fetch:
        assert len(run(fetch).paths) == 2
    assert generate("" if fetch else "--draft auto", TARGET).draft == "Tiny-1B-Q8_0"
    (listed,) = run(f"drafts {TARGET}").drafts
    assert listed["on_disk"] and listed["same_tokenizer"]
    assert generate(listed["flag"], TARGET).draft == listed["name"]


@pytest.mark.parametrize("files", [{"README.md": b"Gone"}, {"Tiny-1B-Q8_0.gguf": b"<html>"}])
def test_a_download_that_fails_does_not_stop_the_run(published, hub, files):
    hub.publish("own/Tiny-1B-GGUF", files)
    result = generate(target=TARGET)
    assert (result.draft, len(result.tokens)) == (None, 12)
    assert "Not drafting with Tiny-1B-Q8_0" in result.said
    with pytest.raises(EnvironmentFailure, match="could not be fetched"):
        run(f"pull --with-draft {TARGET}")


def repeat_a_token(path):
    """llama.cpp aborts the process over this."""
    path.write_bytes(path.read_bytes().replace(b"\x02\0\0\0\0\0\0\0he", b"\x02\0\0\0\0\0\0\0in"))


def spoil_the_weights(path):
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path, "r+").tensors}
    tensors["output_norm.weight"].data[:] = float("nan")


@pytest.mark.parametrize("damage", [repeat_a_token, spoil_the_weights])
def test_a_file_that_llama_cpp_cannot_run_is_passed_over_for_good(small, damage):
    write_tiny_model(small, quant="Q4_0")
    damage(small)
    first, second = generate(), generate()
    assert (first.draft, second.draft, len(first.tokens)) == (None, None, 12)
    assert "Not drafting with small" in first.said and "small" not in second.said


def test_a_draft_that_fails_to_load_stops_only_a_run_that_names_it(small, no_trial, monkeypatch):
    handle = Weights.handle

    def fail(weights, repack):
        if weights.draft:
            raise EnvironmentFailure("Not enough memory to load small.")
        return handle(weights, repack)

    expected = generate().tokens
    monkeypatch.setattr(Weights, "handle", fail)
    for flags in ("", "--draft auto"):
        result = generate(flags)
        assert (result.draft, result.tokens) == (None, expected)
        assert "Going on without the draft small. Not enough memory" in result.said
    with pytest.raises(EnvironmentFailure, match="Not enough memory"):
        generate("--draft small.gguf")


@pytest.mark.parametrize(
    ("method", "calls"), [(Runner.reserve, 0), (LlamaModel.score, 0), (LlamaModel.score, 4)]
)
def test_a_draft_that_fails_during_an_answer_leaves_it_to_lookup(
    small, no_trial, monkeypatch, method, calls
):
    left = iter(range(calls))

    def fail(model, *arguments):
        if model.context.file.name == "small" and next(left, None) is None:
            raise EnvironmentFailure("Not enough memory.")
        return method(model, *arguments)

    expected = generate("--draft lookup").tokens
    monkeypatch.setattr(f"{method.__module__}.{method.__qualname__}", fail)
    result = generate("-k 2")
    assert result.tokens == expected and result.stats["by_source"]["lookup"]["drafted"]
    assert result.said.count("Going on without the draft small. Not enough memory.") == 1
    with pytest.raises(EnvironmentFailure, match="Not enough memory"):
        generate("-k 2 --draft small.gguf")


def test_the_draft_is_left_out_where_only_the_target_fits(small, no_trial, monkeypatch):
    target = small.with_name("target.gguf")
    monkeypatch.setattr(_automatic_draft, "_MEMORY_MARGIN", 0)
    monkeypatch.setattr(_automatic_draft, "available_memory", lambda: target.stat().st_size)
    result = generate()
    assert result.draft is None and "more of free memory" in result.said
    assert generate("--draft small.gguf").draft == "small"


def test_the_other_commands_take_it_too(small, no_trial, tmp_path):
    (tmp_path / "prompts.txt").write_text("Hello\n")
    models = "-m target.gguf -t 1"
    assert run(f"generate --prompts prompts.txt {models} -n 4 --draft auto").draft == "small"
    assert [each["name"] for each in run(f"doctor {models}").pair["drafts"]] == ["small"]
    verified = run(f"verify {models} --limit 1 -n 8")
    assert verified.identical and "Drafting with small" in verified.said
    arms = run(f"bench {models} --limit 1 --runs 1 -n 8 --accept exact,rejection").arms
    assert [arm["name"] for arm in arms] == ["plain", "small k=auto", "lookup k=auto rejection"]


def test_a_baseline_without_a_draft_holds_after_one_has_arrived(tmp_path, no_trial):
    bench = "bench -m target.gguf -t 1 --limit 2 --runs 1 -n 8"
    run(f"{bench} --export old.json")
    write_tiny_model(tmp_path / "small.gguf", quant="Q8_0")
    arms = run(f"{bench} --baseline old.json --max-regression 99").arms
    assert [arm["name"] for arm in arms] == ["plain", "lookup k=auto"]
