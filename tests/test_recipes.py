"""Runs the commands of docs/recipes.md in a shell, on the small model."""

import os
import re
import signal
import socket
import subprocess
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text(encoding="utf-8")
RECIPES = {
    section.partition("\n")[0]: "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    for section in PAGE.split("\n## ")[1:]
}
NOTES = "Ada and Alan met on 3 May to plan the garden.\n"
# What keeps a recipe short here, and what it must then print or leave in a file.
CHECKS = {
    "Ask about a file": ({}, 'test -n "$(ls "$SPECDEC_HOME/prompts")"'),
    "Follow up": ({}, "jq -e '.messages | length == 4' talk.json"),
    "Edit a file": ({"MAX_TOKENS": 200}, "grep -q Ada notes.txt && ! grep -q '```' notes.txt"),
    "Many prompts": ({}, 'jq -se \'map(.id) == ["a", "b"]\' answers.jsonl'),
    "JSON into jq": ({"MAX_TOKENS": 100}, "true"),
    "An editor, or any OpenAI client": ({}, "true"),
    "A CI gate": ({"LIMIT": 2, "RUNS": 2}, "jq -e .schema baseline.json"),
    "Choose a draft": ({"LIMIT": 1, "RUNS": 1}, "specdec profiles | grep -q mine"),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.mark.weights
@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_runs(title, smollm2, home, tmp_path):
    shorter, check = CHECKS[title]
    (tmp_path / "notes.txt").write_text(NOTES * (8 if title == "Ask about a file" else 1))
    (profile := tmp_path / "small.yaml").write_text(f"target: {smollm2()}\nthreads: 1\n")
    ours = {"HOME": home, "PROFILE": profile, "MAX_TOKENS": 8, **shorter}
    variables = os.environ | {f"SPECDEC_{name}": str(value) for name, value in ours.items()}
    variables["PATH"] = sysconfig.get_path("scripts") + os.pathsep + variables["PATH"]
    variables["XDG_CONFIG_HOME"] = str(tmp_path)
    variables["NO_PROXY"] = variables["no_proxy"] = "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as free:
        script = RECIPES[title].replace("8080", str(free.getsockname()[1]))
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
    assert out.strip() or title == "Edit a file"
