"""Runs the `sh` blocks of docs/guide.md in a shell, a section at a time, on the small model."""

import os
import re
import signal
import socket
import subprocess
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "guide.md").read_text(encoding="utf-8")
JOBS = {
    section.partition("\n")[0]: "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    for section in PAGE.split("\n## ")[1:]
    if "```sh\n" in section
}
# For each job: the variables that keep it short, a pattern for what it prints, and a check of the
# files that it leaves.
CHECKS = {
    "Get a first answer": ({}, r"(?s)Python.*Drafted +Accepted.*Tokens per round", ""),
    "Read the table": ({}, r"Text before|No guess was rejected", ""),
    "Use your own model": ({}, r"capital of Japan", 'test -f "$SPECDEC_TARGET"'),
    "Ask about a file": ({}, r"\w", 'test -n "$(ls "$SPECDEC_HOME/prompts")"'),
    "Hold a conversation": ({}, r"\w", "jq -e '.messages | length == 4' talk.json"),
    "Edit a file": ({"MAX_TOKENS": 200}, r"area\.py", "grep -q def area.py"),
    "Get JSON": ({"MAX_TOKENS": 60}, r'{"city": ?".*", ?"country": ?".*"}', ""),
    "Label every row of a table": ({}, r"(?m)^a\t(posi|nega)tive\nb\t(posi|nega)tive$", ""),
    "Vary the answer, or repeat it": ({}, r"(?s)\A(.+\n)\1(note:|\Z)", ""),
    "Limit a model's thinking": ({}, r"\d", ""),
    "Serve an editor or an agent": ({}, r"capital of Japan", ""),
    "Check that the tokens are the same": ({"LIMIT": 1}, r"(?i)identical", ""),
    "Measure the gain": ({"LIMIT": 1, "RUNS": 2}, r"plain", "jq -e .schema baseline.json"),
    "Save your settings": ({"LIMIT": 1, "RUNS": 1}, r"sky", "specdec profiles | grep mine"),
    "When something is wrong": ({}, r"(?i)memory", ""),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.mark.weights
@pytest.mark.parametrize("title", JOBS)
def test_a_job_of_the_guide_runs(title, smollm2, home, tmp_path):
    shorter, printed, check = CHECKS[title]
    (tmp_path / "model.gguf").symlink_to(smollm2())
    ours = {"HOME": home, "TARGET": smollm2(), "THREADS": 1, "MAX_TOKENS": 8, "OFFLINE": 1}
    variables = os.environ | {f"SPECDEC_{key}": str(each) for key, each in (ours | shorter).items()}
    variables["PATH"] = sysconfig.get_path("scripts") + os.pathsep + variables["PATH"]
    variables["XDG_CONFIG_HOME"] = str(tmp_path)
    variables["NO_PROXY"] = variables["no_proxy"] = "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as free:
        variables["SPECDEC_PORT"] = str(free.getsockname()[1])
    script = JOBS[title].replace("8080", variables["SPECDEC_PORT"])
    # No test may depend on speed, so the gate is opened all the way.
    script = script.replace("--max-regression 25", "--max-regression 99")
    with subprocess.Popen(
        ["bash", "-eo", "pipefail", "-c", script + check],
        env=variables,
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            out, err = shell.communicate(timeout=600)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, err
    assert re.search(printed, out + err), out + err
