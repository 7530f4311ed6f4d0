"""What someone who knows llama.cpp types, and what a script or a full disk does to a run."""

import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from specdec_cli import _storage
from specdec_cli._errors import BadInput
from specdec_cli.commands._app import app

needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")


def parsed(line):
    command = typer.main.get_command(app).commands["generate"]
    return command.make_context("generate", line.split()).params


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Hi -hf a/b:Q8_0", {"target": "a/b:Q8_0", "prompt": "Hi"}),
        ("-md d.gguf --model b.gguf", {"draft": "d.gguf", "target": "b.gguf", "prompt": None}),
        ("-ngl 9 -p Hi", {"gpu_layers": "9", "prompt_flag": "Hi"}),
        ("-qn24 -kauto -mb.gguf", {"max_tokens": 24, "draft_tokens": "auto", "target": "b.gguf"}),
        ("-qn 24 -s -seed -- -what", {"max_tokens": 24, "system": "-seed", "prompt": "-what"}),
    ],
)
def test_llama_cpps_spellings_and_joined_flags(line, expected):
    assert parsed(line).items() >= expected.items()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("-seed 5", "Did you mean --seed"),
        ("-temp 0.7 Hi", "Did you mean --temp"),
        ("-seed5 Hi", "no flag -seed5"),
        ("-sys Brief", "no flag -sys"),
        ("Hi -fa", "no flag -fa"),
        ("Hi -hfr a/b", "no flag -hfr"),
        ("Hi -hq", "no flag -hq"),
        ("why is it -n 4 blue?", "specdec generate 'why is it blue?'"),
    ],
)
def test_a_mistyped_line_is_refused_with_a_hint(line, said):
    with pytest.raises(BadInput) as refusal:
        parsed(line)
    assert said in str(refusal.value)


@pytest.mark.parametrize("flags", ["--top-p 2", "--nonsense", "-seed 1", "-m absent.gguf"])
def test_with_json_a_failure_is_json_too(specdec, flags):
    out, err = specdec("generate", "Hi", *flags.split(), "--json", code=2)
    result = json.loads(out)
    assert (result["schema"], result["error"]["exit_code"]) == (1, 2)
    assert flags.split()[-flags.startswith("-m")] in result["error"]["message"]
    assert err


@needs_full_device
def test_a_full_stderr_changes_no_exit_code_and_a_full_stdout_is_3(specdec, pair):
    def code(*arguments, **streams):
        with specdec.start(*arguments, **streams) as process:
            return process.wait(300)

    with Path("/dev/full").open("w") as full:
        assert code("generate", "Hi", *pair, "-n", 5, stderr=full) == 0
        assert code("generate", "Hi", "--top-p", 2, stderr=full) == 2
        assert code("generate", "--nonsense", stderr=full) == 2
        assert code("generate", "Hi", *pair, "-n", 5, stdout=full, stderr=full) == 3
        assert code("--version", stdout=full) == 3


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_ctrl_c_during_the_imports_is_exit_130():
    command = [sys.executable, "-X", "importtime", "-m", "specdec_cli", "generate"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert any(b"typer" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert (b"Traceback" in process.stderr.read(), process.wait(60)) == (False, 130)


def test_the_next_write_clears_what_a_killed_one_left(tmp_path):
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    names = [f"[a].json.{owner}.partial" for owner in (dead.pid, os.getppid(), "mine")]
    for name in names:
        (tmp_path / name).touch()
    with _storage.replacing(tmp_path / "[a].json") as scratch:
        scratch.write_text("{}")
    assert {path.name for path in tmp_path.iterdir()} == {"[a].json", *names[1:]}


def test_strict_refuses_a_cut_off_answer_and_an_empty_file(specdec, pair, tmp_path):
    (empty := tmp_path / "empty.txt").touch()
    out, err = specdec("generate", "Hi", *pair, "-n", 4, "--strict", "--json", code=1)
    assert (json.loads(out)["finish_reason"], "cut off" in err) == ("length", True)
    assert json.loads(out)["error"]["exit_code"] == 1
    for flag in ("-f", "--predict"):
        assert "empty.txt" in specdec("generate", "Hi", *pair, flag, empty, "--strict", code=2)[1]


def test_json_that_is_cut_off_fails_without_strict_too(specdec, pair):
    schema = json.dumps({"type": "string", "minLength": 50})
    _, err = specdec("generate", "Hi", *pair, "-n", 4, "--json-schema", schema, code=1)
    assert "not complete JSON" in err


def test_what_cannot_have_the_meant_effect_gets_a_notice(specdec, tiny_target):
    flags = ("--stop", r"\n", "--draft", "none", "--predict", __file__)
    with specdec.start(
        "generate", "Hi", "-m", tiny_target, "-n", 2, *flags, stdin=subprocess.PIPE
    ) as process:
        err = process.stderr.read().decode()
    assert [hint in err for hint in (r"--stop $'\n'", "no effect", "-f -")] == [True] * 3


def test_two_prompts_are_refused(specdec):
    assert "two prompts" in specdec("generate", "-p", "Why", "not?", code=2)[1]


@pytest.mark.parametrize(
    ("variables", "line", "piped", "expected"),
    [
        ("PROMPTS", "Hi", b"", {"prompt"}),
        ("PROMPTS", "-f a.txt", b"", {"files"}),
        ("PROMPTS MESSAGES", "", b"", {"messages"}),
        ("PROMPTS", "", b"Hi", set()),
        ("PROMPTS", "", b"", {"prompts"}),
        ("PROMPT", "Hi", b"", {"prompt"}),
        ("SESSION FILE PROMPT", "--prompts set.txt", b"Hi", {"prompts"}),
        ("JSON_SCHEMA", "--grammar a.gbnf", b"", {"grammar"}),
        ("GRAMMAR", "--json-schema a.json", b"", {"json_schema"}),
    ],
)
def test_a_variable_gives_way_to_what_it_cannot_be_used_with(
    monkeypatch, variables, line, piped, expected
):
    for name in variables.split():
        monkeypatch.setenv(f"SPECDEC_{name}", "x")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(piped))))
    assert {name for name, value in parsed(line).items() if value} == expected
    assert sys.stdin.buffer.read() == piped
