"""`--session`: follow-ups in scripts."""

import json
import resource
import signal

import pytest

from specdec_cli._reporter import SilentReporter
from specdec_cli.datasets._conversation import set_system


@pytest.fixture
def small(smollm2):
    return "-m", smollm2(), "-t", 1, "-n", 12


def turns(path):
    return [(each["role"], each["content"]) for each in json.loads(path.read_text())["messages"]]


@pytest.mark.weights
def test_a_follow_up_sees_the_turns_before_it(specdec, small, tmp_path):
    file = tmp_path / "talk.json"
    first = specdec.json("generate", "I am Ada.", "-s", "Be brief.", *small, "--session", file)
    assert json.loads(file.read_text())["version"] == 1
    written = [("system", "Be brief."), ("user", "I am Ada."), ("assistant", first["content"])]
    assert turns(file) == written

    by_hand = tmp_path / "messages.json"
    by_hand.write_text(json.dumps([{"role": role, "content": text} for role, text in written]))
    expected = specdec.json("generate", "Who am I?", *small, "--messages", by_hand)
    second = specdec.json("generate", "Who am I?", *small, "--session", file)
    assert second["tokens"] == expected["tokens"]
    assert turns(file) == [*written, ("user", "Who am I?"), ("assistant", second["content"])]


def test_two_runs_on_one_file_lose_no_turn(specdec, pair, tmp_path):
    file = tmp_path / "talk.json"
    arguments = (*pair, "-n", 30, "--session", file)
    with (
        specdec.start("generate", "one", *arguments) as one,
        specdec.start("generate", "two", *arguments) as two,
    ):
        assert (one.wait(300), two.wait(300)) == (0, 0)
    assert [role for role, _ in turns(file)] == ["user", "assistant"] * 2
    assert {text for role, text in turns(file) if role == "user"} == {"one", "two"}


def test_a_run_that_fails_leaves_the_file_as_it_was(specdec, pair, tmp_path):
    file = tmp_path / "talk.json"
    arguments = ("generate", "Hi", *pair, "--session", file)
    specdec(*arguments, "-n", 5)
    before = file.read_bytes()

    def full_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), len(before)))

    assert "as it was" in specdec(*arguments, "-n", 5, code=3, preexec_fn=full_disk)[1]
    assert "unchanged" in specdec(*arguments, "-n", 5, "--strict", code=1)[1]
    with specdec.start(*arguments, "-n", 1900) as process:
        process.stdout.read(1)
    assert file.read_bytes() == before
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("My notes", "not valid JSON"),
        ('{"messages": [],}', "a comma after the last item"),
        ('{"name": "package"}', "not a session"),
        ('{"version": 2, "messages": []}', "version 2"),
    ],
)
def test_a_file_that_is_no_session_is_refused_and_kept(specdec, hub, tmp_path, text, said):
    (file := tmp_path / "other.json").write_text(text)
    assert said in specdec("generate", "Hi", "--session", file, code=2)[1]
    assert (file.read_text(), hub.requests) == (text, [])


def test_a_requests_keys_in_the_file_are_used_and_given_tools_are_kept(specdec, pair, tmp_path):
    file, body = tmp_path / "talk.json", tmp_path / "body.json"
    file.write_text(
        json.dumps({"version": "1", "system": "Be brief.", "max_tokens": 3, "messages": []})
    )
    tools = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]
    body.write_text(json.dumps({"tools": tools, "messages": [{"role": "user", "content": "Hi"}]}))
    first = specdec.json("generate", *pair, "--messages", body, "--session", file)
    assert len(first["tokens"]) == 3
    assert turns(file)[:2] == [("system", "Be brief."), ("user", "Hi")]
    assert json.loads(file.read_text())["tools"] == tools
    assert "tool_calls" in specdec.json("generate", "More", *pair, "--session", file)


def test_system_replaces_every_opening_system_message():
    messages = [{"role": role, "content": "old"} for role in ("system", "system", "user")]
    set_system(messages, "new", SilentReporter())
    assert [each["content"] for each in messages] == ["new", "old"]
