"""Pipes and signals. How quickly the command leaves is for benchmarks; these check how."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.tiny_models import write_tiny_model

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """Flags for an answer that would run for hours."""
    path = write_tiny_model(tmp_path_factory.mktemp("endless") / "m.gguf", trained_context=500_000)
    return "-m", path, "-t", 1, "-n", 400_000, "--temp", 1


def test_a_closed_stdout_stops_it_quietly(specdec, endless):
    with specdec.start("generate", "Hi", *endless, "-q") as process:
        assert process.stdout.read(1)
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")


def test_an_open_stdin_is_not_waited_for(specdec, pair):
    with specdec.start("generate", "Hi", *pair, "-n", 3, stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0


@posix_only
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_stream_keeps_its_text_and_trace(specdec, endless, tmp_path, sent):
    trace = tmp_path / "trace.jsonl"
    with specdec.start("generate", "Hi", *endless, "--trace", trace) as process:
        text = os.read(process.stdout.fileno(), 1)
        while len(text) < 200:
            text += os.read(process.stdout.fileno(), 200)
        process.send_signal(sent)
        rest, err = process.communicate(timeout=60)
    assert (process.returncode, b"Traceback" in err) == (130, False)
    assert (text + rest).decode().endswith("\n")
    assert [json.loads(line)["round"] for line in trace.read_text().splitlines()][:2] == [1, 2]


@posix_only
@pytest.mark.weights
def test_an_interrupted_prefill_leaves_at_once(specdec, smollm2):
    with specdec.start("generate", "word " * 8000, "-m", smollm2(), "-n", 9) as process:
        assert any(line.startswith(b"Reading") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out, b"Traceback" in err) == (130, b"", False)


@posix_only
def test_an_interrupted_load_leaves_no_partial_file(specdec, pair, tmp_path):
    home = tmp_path / "fresh"
    with specdec.start("generate", "Hi", *pair, "-v", env={"SPECDEC_HOME": str(home)}) as process:
        assert any(b"load_tensors" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert (process.returncode, list(home.rglob("*.partial"))) == (130, [])


@posix_only
def test_an_interrupted_benchmark_exports_what_was_finished(specdec, pair, tmp_path):
    arguments = ("bench", *pair, "--runs", 100_000, "-n", 8, "--export", tmp_path / "out.json")
    with specdec.start(*arguments) as process:
        assert any(b"left" in line for line in process.stderr)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=120)
    report = json.loads((tmp_path / "out.json").read_text())
    assert (process.returncode, report["partial"], report["arms"][1]["identical"]) == (
        130,
        True,
        True,
    )


def test_help_loads_neither_llama_cpp_nor_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "specdec_cli", "generate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Examples" in result.stdout
    assert not any(heavy in result.stderr for heavy in ("llama_cpp", "numpy", "huggingface_hub"))


def test_version_and_completion(specdec):
    assert specdec("--version")[0].startswith("specdec 0.")
    asked = {"_SPECDEC_COMPLETE": "complete_bash", "COMP_WORDS": "specdec ge", "COMP_CWORD": "1"}
    assert specdec(env=asked)[0].split() == ["generate"]


@posix_only
def test_an_interrupted_json_run_prints_what_it_has(specdec, endless, tmp_path):
    trace = tmp_path / "trace.jsonl"
    with specdec.start("generate", "Hi", *endless, "--json", "--trace", trace) as process:
        while process.poll() is None and not (trace.exists() and trace.stat().st_size):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, result["partial"], len(result["tokens"]) > 1) == (130, True, True)


@posix_only
def test_a_closed_stderr_stops_nothing(specdec, pair):
    assert specdec("generate", "Hi", *pair, "-n", 9, preexec_fn=lambda: os.close(2))[0]


@pytest.mark.parametrize("line", ["generate --te\u202emp", "gene\u202erate", "doctor a\u202eb"])
def test_a_direction_override_in_a_mistake_is_spelled_out(specdec, line):
    _, err = specdec(*line.split(), code=2)
    assert "\u202e" not in err and r"\u202e" in err
