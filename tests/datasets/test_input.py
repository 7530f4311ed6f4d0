import io
import os
import sys
from pathlib import Path

import pytest

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.config import _question
from specdec_cli.datasets._input import UnreadPipe
from specdec_cli.datasets._sources import MAX_PROMPT_BYTES

STDIN = Path("-")


@pytest.fixture
def reporter():
    return SilentReporter()


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of a real pipe that is stdin."""
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer


@pytest.fixture
def save(tmp_path):
    def saved(data, name="prompt.txt"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return saved


def read_prompt(*arguments, **options):
    return _question.read_prompt(*arguments, **options).messages


def user(text):
    return [{"role": "user", "content": text}]


def test_files_follow_the_prompt_after_a_blank_line(save, pipe, reporter):
    pipe.write(b"piped\n")
    pipe.close()
    files = [save(b"one\n", "1"), STDIN, save(b"two", "2")]
    assert read_prompt(" Read ", files, None, reporter) == user(" Read \n\none\n\npiped\n\ntwo")
    assert not reporter.notices


@pytest.mark.parametrize(
    "data",
    [
        "  é\n\nb".encode(),
        "  é\r\n\r\nb\r\n".encode("utf-8-sig"),
        "\n \n  é\n\nb\n\n \n".encode("utf-16"),
    ],
)
def test_how_a_file_was_saved_does_not_matter(save, reporter, data):
    assert read_prompt(None, [save(data)], None, reporter) == user("  é\n\nb")


def test_stdin_is_the_prompt_when_there_is_no_other(pipe, reporter):
    pipe.write(b"Hello\n")
    pipe.close()
    assert read_prompt(None, [], None, reporter) == user("Hello")


@pytest.mark.parametrize("late", [False, True])
def test_piped_data_is_pointed_out_once_and_left_unread(pipe, reporter, late):
    unread = UnreadPipe("Hi", [], reporter)
    if late:
        unread.check()
    pipe.write(b"next line\n")
    assert read_prompt("Hi", [], None, reporter) == user("Hi")
    unread.check(last=late)
    unread.check(last=True)
    assert ["-f -" in notice for notice in reporter.notices] == [True]
    assert os.read(sys.stdin.fileno(), 100) == b"next line\n"


@pytest.mark.parametrize("closed", [False, True])
def test_an_idle_pipe_is_never_awaited_and_is_mentioned_if_still_open(pipe, reporter, closed):
    if closed:
        pipe.close()
    unread = UnreadPipe("Hi", [], reporter)
    unread.check()
    assert not reporter.notices
    unread.check(last=True)
    assert len(reporter.notices) == (0 if closed or sys.platform == "win32" else 1)


@pytest.mark.parametrize(
    ("prompt", "files", "messages"), [(None, [], None), ("Hi", [STDIN], None), (None, [], STDIN)]
)
def test_a_pipe_that_is_read_is_not_mentioned(pipe, reporter, prompt, files, messages):
    pipe.write(b"data")
    UnreadPipe(prompt, files, reporter, messages).check(last=True)
    assert not reporter.notices


class Keyboard(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stdin", [Keyboard(), None])
def test_no_prompt_at_all_is_refused(monkeypatch, reporter, stdin):
    monkeypatch.setattr(sys, "stdin", stdin)
    with pytest.raises(BadInput, match="no prompt"):
        read_prompt(None, [], None, reporter)


@pytest.mark.parametrize("prompt", ["", " \n\t", None])
def test_a_blank_prompt_is_refused(pipe, reporter, prompt):
    pipe.close()
    with pytest.raises(BadInput, match="is empty"):
        read_prompt(prompt, [], None, reporter)


def test_a_blank_file_beside_a_prompt_is_pointed_out(save, reporter):
    assert read_prompt("Review", [save(b"\n", "diff")], None, reporter) == user("Review")
    assert reporter.notices[0].endswith("diff.")


def test_a_prompt_continues_the_messages(save, reporter):
    chat = save(b'[{"role": "user", "content": "One"}]')
    assert read_prompt(None, [], chat, reporter) == user("One")
    assert read_prompt("Two", [], chat, reporter) == user("One") + user("Two")


def test_messages_can_come_from_stdin(pipe, reporter):
    pipe.write(b'[{"role": "user", "content": "One"}]')
    pipe.close()
    assert read_prompt(None, [], STDIN, reporter) == user("One")


def test_stdin_cannot_be_read_twice(reporter):
    with pytest.raises(BadInput, match="only once"):
        read_prompt(None, [STDIN], STDIN, reporter)


def test_an_argument_that_is_not_text_is_refused(reporter):
    with pytest.raises(BadInput, match="not valid UTF-8"):
        read_prompt("caf\udce9", [], None, reporter)


@pytest.mark.skipif(sys.platform == "win32", reason="arguments are not bytes there")
def test_utf8_that_the_locale_could_not_decode_is_recovered(reporter):
    assert read_prompt("caf\udcc3\udca9", [], None, reporter) == user("café")


def test_a_binary_file_is_refused(save, reporter):
    with pytest.raises(BadInput, match="binary"):
        read_prompt(None, [save(bytes(range(256)))], None, reporter)


def test_endless_input_is_refused_at_the_limit(monkeypatch, reporter):
    class Endless(io.BytesIO):
        given = 0

        def read(self, size):
            self.given += size
            return b"y" * size

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Endless()))
    with pytest.raises(BadInput, match="limit"):
        read_prompt(None, [], None, reporter)
    assert sys.stdin.buffer.given <= MAX_PROMPT_BYTES + 1


def test_the_limit_holds_for_all_files_together(save, reporter):
    with pytest.raises(BadInput, match="limit of 8 MiB"):
        read_prompt(None, [save(b"x" * 2**20)] * 9, None, reporter)


def test_strict_refuses_an_empty_file(save, reporter):
    with pytest.raises(BadInput, match=r"no text in .*diff"):
        read_prompt("Review", [save(b"\n", "diff")], None, reporter, strict=True)


def test_a_file_can_be_kept_as_it_is(save, reporter):
    assert read_prompt(None, [save(b"\na\n")], None, reporter, verbatim=True) == user("\na\n")
