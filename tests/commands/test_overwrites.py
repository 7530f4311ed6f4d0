"""No output of a command may be one of its inputs, or another output."""

import json
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from specdec_cli._errors import BadInput
from specdec_cli.commands._app import app

SHARDS = "big-00001-of-00002.gguf", "big-00002-of-00002.gguf"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    profile = Path("specdec-home/profiles/mine.yaml")
    for name in ("in.json", "m.gguf", "d.gguf", *SHARDS, "folder/config.json", profile):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text('"Precious"\n')
    Path("p.yaml").write_text("target: m.gguf\ndraft: d.gguf\njson_schema: shape.json\n")
    Path("shape.json").write_text("{}")
    Path("unnamed.gguf").write_bytes(b"GGUF\3\0\0\0")
    Path("soft.json").symlink_to("in.json")
    Path("hard.json").hardlink_to("in.json")
    Path("dangling.json").symlink_to("new.json")


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("generate Hi --trace in.json --session in.json", "--trace in.json"),
        ("generate Hi --trace dangling.json --session new.json", "--trace dangling.json"),
        ("generate -f p.yaml -f in.json --trace soft.json", "the prompt file in.json"),
        ("generate -f soft.json --session hard.json", "the prompt file soft.json"),
        ("generate --prompts in.json --trace folder/../hard.json", "the prompt set"),
        ("generate --messages in.json --trace in.json", "the conversation"),
        ("generate Hi --predict in.json --trace in.json", "the prediction"),
        ("generate Hi --json-schema in.json --trace in.json", "the schema"),
        ("chat --grammar in.json --session in.json", "the grammar"),
        ("generate Hi --profile p.yaml --trace p.yaml", "the profile"),
        ("generate Hi --profile p.yaml --trace d.gguf", "the model's file"),
        ("bench --profile p.yaml --export shape.json", "the profile's json_schema"),
        ("generate Hi -m m.gguf --trace m.gguf", "the model's file"),
        ("generate Hi -m m.gguf -md d.gguf --trace d.gguf", "the model's file"),
        (f"generate Hi -m {SHARDS[0]} --trace {SHARDS[1]}", "the model's file"),
        ("generate Hi -m m.gguf --trace unnamed.gguf", "a model"),
        ("bench -m folder:Q8_0 --export folder/config.json", "the model's file"),
        ("bench --prompts in.json --export a.md --export soft.json", "the prompt set"),
        ("bench --export new.json --export dangling.json", "--export new.json"),
        ("tune --prompts specdec-home/profiles/mine.yaml --save mine", "the prompt set"),
    ],
)
def test_it_is_refused_before_anything_is_written(line, victim):
    before = contents()
    failure = CliRunner().invoke(app, [*shlex.split(line), "--offline"]).exception
    assert isinstance(failure, BadInput) and f"would write over {victim}" in str(failure)
    assert contents() == before


@pytest.mark.parametrize(
    ("line", "stream", "mode", "message"),
    [
        ("generate --prompts soft.json", "stdout", "a", "stdout is redirected to the prompt set"),
        ("generate Hi -f in.json", "stdout", "w", "The shell has emptied it"),
        ("generate Hi --session in.json", "stdout", "a", "would write over stdout"),
        ("edit in.json Shorten", "stdout", "a", "stdout is redirected to the file in.json"),
        ("generate --trace hard.json", "stdin", "r", "would write over stdin"),
    ],
)
def test_a_redirection_counts_too(specdec, line, stream, mode, message):
    with Path("in.json").open(mode) as file:
        before = contents()
        with specdec.start(*line.split(), "--offline", **{stream: file}) as process:
            assert message in process.communicate()[1].decode() and process.returncode == 2
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "bench --baseline in.json --export {here}/in.json",
        "bench --baseline soft.json --export in.json",
        "bench --export a.md --export a.md",
    ],
)
def test_what_release_0_2_did_without_harm_is_allowed(line):
    words = shlex.split(line.format(here=Path.cwd()))
    failure = CliRunner().invoke(app, [*words, "--runs", "0"]).exception
    assert "--runs" in str(failure)


@pytest.mark.parametrize(("flag", "mode"), [("-f", "a"), ("--predict", "w")])
def test_an_empty_log_or_the_last_answer_may_get_the_new_one(specdec, flag, mode):
    line = "generate", "Hi", flag, "log.txt", "-k", "x"
    with Path("log.txt").open(mode) as file, specdec.start(*line, stdout=file) as run:
        assert b"-k" in run.communicate()[1]


def test_an_answer_may_be_appended_to_its_prompt_and_a_trace_share_a_stream(specdec, tiny_target):
    line = "generate", "-f", "in.json", "--json", "--trace", "/dev/stdout", "-n", 3, "-t", 1
    with (
        Path("in.json").open("a") as file,
        specdec.start(*line, "-m", tiny_target, "--draft", "none", stdout=file) as process,
    ):
        process.communicate()
    kept, *rounds, answer = map(json.loads, Path("in.json").read_text().splitlines())
    assert kept == "Precious" and [each["round"] for each in rounds] == [1, 2]
    assert len(answer["tokens"]) == 3
