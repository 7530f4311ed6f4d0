"""`chat`, through a pipe and through a real pseudo-terminal."""

import json
import os
import re
import signal
from contextlib import contextmanager

import pexpect
import pytest

from tests.support.tiny_models import write_tiny_model

READY = "\x1b[?2004h"  # The input line switches bracketed paste on when it starts to listen.
SUMMARY = "tokens/s"


class Keyboard:
    def __init__(self, child, file):
        self.child, self.file = child, file

    def press(self, keys):
        """What appeared until the next input line."""
        self.child.send(keys)
        self.child.expect_exact(READY)
        return self.child.before

    def enter(self, line):
        return self.press(line + "\r")

    def said(self, role):
        messages = json.loads(self.file.read_text())["messages"]
        return [each["content"] for each in messages if each["role"] == role]

    def exit_code(self):
        self.child.expect(pexpect.EOF)
        self.child.close()
        return self.child.exitstatus


@pytest.fixture
def chat(specdec, tmp_path):
    @contextmanager
    def start(*flags):
        file = tmp_path / "talk.json"
        variables = {
            "SPECDEC_HOME": str(specdec.home),
            "TERM": "xterm",
            "PROMPT_TOOLKIT_NO_CPR": "1",
        }
        with pexpect.spawn(
            specdec.path,
            ["chat", "--session", *map(str, [file, *flags])],
            env=os.environ | variables,
            cwd=tmp_path,
            timeout=60,
            encoding="utf-8",
            codec_errors="replace",
            dimensions=(40, 200),
        ) as child:
            child.expect_exact(READY)
            yield Keyboard(child, file)

    return start


@pytest.mark.weights
def test_from_a_pipe_each_line_is_a_turn_answered_as_in_a_fresh_run(specdec, smollm2, tmp_path):
    model = ("-m", smollm2(), "-t", 1, "-n", 12, "--temp", 0.7, "--seed", 5)
    lines = ["I am Ada.", "/exit"]
    out, _ = specdec("chat", *model, feed="\ufeff{}\r\n\r\n{}".format(*lines).encode())
    fresh = [specdec("generate", each, *model, "--session", tmp_path / "s")[0] for each in lines]
    assert out == "".join(fresh)


def test_editing_history_and_several_lines(chat, pair):
    with chat(*pair, "-n", 8) as keys:
        assert SUMMARY in keys.enter("ello\x01H")  # Ctrl-A goes to the line's start.
        keys.enter("one\\\rtwo\x1b\rthree")
        keys.enter("\x1b[200~pasted\rtext\x1b[201~")
        keys.press("never sent\x03")
        keys.enter("/etc/hosts?")
        keys.child.send("\x1b[A")
        keys.child.expect_exact("/etc/hosts?")
        keys.enter("")
        keys.child.sendeof()
        assert keys.exit_code() == 0
    assert keys.said("user") == ["Hello", "one\ntwo\nthree", "pasted\ntext", *["/etc/hosts?"] * 2]


def test_the_commands(chat, pair, tmp_path):
    (tmp_path / "my notes.txt").write_text("Some notes.\n")
    with chat(*pair, "-n", 20, "-k", 3, "--temp", 1, "--seed", 1, "-s", "Be brief.") as keys:
        assert "/retry" in keys.enter("/help")
        assert "no message" in keys.enter("/undo")
        assert "no command" in keys.enter("/nonsense")
        assert "absent.txt" in keys.enter("/file absent.txt")
        keys.enter("/file 'my notes.txt'")
        keys.enter("Read this.")
        assert keys.said("user") == ["Read this.\n\nSome notes."]
        (first,) = keys.said("assistant")
        keys.enter("/retry")
        (second,) = keys.said("assistant")
        assert second != first
        assert "Rejected" in keys.enter("/stats")

        keys.enter("Another")
        keys.enter("/undo")
        assert keys.said("assistant") == [second]
        keys.enter("/save copy.json")
        assert (tmp_path / "copy.json").read_text() == keys.file.read_text()
        assert "exists" in keys.enter("/save my notes.txt")
        keys.enter("/clear")
        assert (keys.said("system"), keys.said("user")) == (["Be brief."], [])
        keys.enter("/undo")
        assert keys.said("assistant") == [second]
        keys.child.send("/exit\r")
        assert keys.exit_code() == 0
    assert (tmp_path / "my notes.txt").read_text() == "Some notes.\n"


def test_settings_and_the_system_message_change_in_mid_chat(chat, pair, specdec, tmp_path):
    with chat(*pair, "-n", 12, "-s", "Be brief.") as keys:
        keys.enter("Hi")
        (greedy,) = keys.said("assistant")
        keys.enter("/retry")
        assert keys.said("assistant") != [greedy]
        keys.enter("/save first.json")
        keys.enter("/clear")
        keys.enter('/set system """Be\rkind."""')
        for line in ("/set parameter num_predict 20", "/set temp 0.9", "/set --seed=7"):
            assert "error" not in keys.enter(line)
        assert "greater than" in keys.enter("/set top_k -1")
        assert re.search(r"temperature +0.9", keys.enter("/show"))
        keys.enter('"""Two\rlines"""')
        flags = *pair, "-n", 20, "--temp", 0.9, "--seed", 7, "-s", "Be\nkind."
        assert keys.said("assistant") == [specdec.json("generate", "Two\nlines", *flags)["content"]]

        assert "would replace the conversation in" in keys.enter("/load first.json")
        keys.enter("/clear")
        keys.enter("/load first.json")
        assert (keys.said("system"), keys.said("user")) == (["Be brief."], ["Hi"])
        keys.enter("/undo")
        keys.enter("/undo")
        keys.enter('/system ""')
        assert (keys.said("system"), keys.said("user")) == ([], ["Two\nlines"])
        assert "/exit" in keys.press("\x03")


def test_commands_and_their_values_are_completed(chat, pair):
    with chat(*pair) as keys:
        for typed, offered in {"/se": "Change a setting", "t show_g": "uesses"}.items():
            keys.child.send(typed)
            keys.child.expect_exact(offered)
        assert "show_guesses is on" in keys.enter("\t on")


def test_ctrl_c_stops_the_answer_and_sigterm_the_chat(chat, tmp_path):
    endless = write_tiny_model(tmp_path / "endless.gguf", trained_context=2**20)
    with chat("-m", endless, "-t", 1, "-n", 10**6, "--temp", 1) as keys:
        for question in ("Go on", "Still there?"):
            keys.child.send(question + "\r")
            keys.child.expect(r"\d\d tokens")
            assert not keys.child.getecho()
            assert "Stopped." in keys.press("\x03")
        keys.child.kill(signal.SIGTERM)
        assert keys.exit_code() == 130
    assert keys.said("user") == ["Go on", "Still there?"]
    assert all(keys.said("assistant"))


def test_a_full_context_drops_nothing_and_the_chat_goes_on(chat, pair, tmp_path):
    with chat(*pair, "-n", 60, "--ctx", 256) as keys:
        keys.enter("x" * 100)
        assert "context is full" in keys.enter("y" * 150)
        assert keys.said("user") == ["x" * 100]
        keys.enter("/clear")
        (tmp_path / "book.txt").write_text("word " * 50_000)
        keys.enter("/file book.txt")
        assert "Not sent: book.txt" in keys.enter("Read it.")
        assert SUMMARY in keys.enter("y" * 150)


def test_from_a_pipe_thoughts_stay_off_stdout(specdec, pair, tmp_path):
    (grammar := tmp_path / "thinks.gbnf").write_text('root ::= "<think>Hmm</think>Four"')
    assert specdec("chat", *pair, "--grammar", grammar, feed=b"Hi\nAgain")[0] == "Four\nFour\n"


def test_the_input_line_shows_with_stderr_in_a_file(specdec, pair):
    command = ["-c", 'exec "$@" 2>/dev/null', "-", specdec.path, "chat", *map(str, pair)]
    variables = {"SPECDEC_HOME": str(specdec.home), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    with pexpect.spawn("sh", command, env=os.environ | variables, timeout=60) as child:
        assert child.expect_exact([READY, pexpect.TIMEOUT]) == 0
