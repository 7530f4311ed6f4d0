import io
import json
import queue
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli.display import _progress
from specdec_cli.display._console import (
    ConsoleReporter,
    inert,
    print_error,
    print_json,
    stdout_console,
)


@given(st.text(st.characters(max_codepoint=0xFF)))
def test_inert_text_has_no_control_characters_but_tab_and_newline(text):
    left = {character for character in inert(text) if character < " " or "~" < character < "\xa0"}
    assert left <= {"\t", "\n"}


def test_inert_leaves_writing_alone():
    text = "naïve 東京 👩\u200d🔬 \\n\n\tשלג"
    assert inert(text) == text


def test_an_error_shows_odd_file_names_as_they_are_and_unwrapped(capsys):
    name = "[/INST][bold]:smile:" + "x" * 80
    print_error(f"Cannot read {name}\x1b[2J\udcff.")
    assert capsys.readouterr() == ("", f"error: Cannot read {name}\\x1b[2J\\udcff.\n")


def test_json_is_one_strict_line_that_starts_with_the_schema(capsys):
    print_json({"text": "東\u2028\x9b", "arms": [{"speed": float("nan")}, (float("inf"), 1.5)]})
    out = capsys.readouterr().out
    assert out.startswith('{"schema": 1, ') and out.isascii() and out.count("\n") == 1
    assert json.loads(out)["text"] == "東\u2028\x9b"
    assert json.loads(out)["arms"] == [{"speed": None}, [None, 1.5]]


@pytest.mark.parametrize("say", [lambda: print_json({}), lambda: stdout_console().print("x")])
def test_a_closed_stdout_is_a_broken_pipe(monkeypatch, say):
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    monkeypatch.setattr(sys, "stdout", Closed())
    with pytest.raises(BrokenPipeError):
        say()


def test_quiet_hides_progress_but_not_notices(attach_terminal):
    terminal = attach_terminal()
    reporter = ConsoleReporter(quiet=True)
    with reporter.task("Loading", 2) as advance:
        advance(1)
        reporter.notice("Mind [this].")
    assert "Loading" not in terminal.getvalue()
    assert terminal.lines() == ["note: Mind [this]."]


def test_nested_bars_fit_the_terminal_and_leave_only_notices(attach_terminal):
    terminal = attach_terminal()
    reporter = ConsoleReporter(quiet=False)
    for _ in range(2):
        with reporter.task("Fetching [bold]" + "x" * 90, 2e9, "bytes") as advance:
            advance(5e8)
            with reporter.task("Checking"):
                reporter.notice("Slow.")
                outer, inner = terminal.lines()[-2:]
        assert outer.startswith("Fetching [bold]") and "25% of 2.0 GB" in outer
        assert inner.startswith("Checking")
    assert terminal.lines() == ["note: Slow."] * 2


def test_quick_tasks_leave_nothing_in_a_log(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    reporter = ConsoleReporter(quiet=False)
    with reporter.task("Loading", 1) as advance, reporter.task("Checking"):
        advance(1)
    assert capsys.readouterr() == ("", "")


def test_a_slow_task_is_told_in_plain_lines(monkeypatch):
    lines = queue.SimpleQueue()

    class Log(io.StringIO):
        write = lines.put

    monkeypatch.setattr(sys, "stderr", Log())
    monkeypatch.setattr(_progress, "_FIRST_LINE_SECONDS", 0.001)
    reporter = ConsoleReporter(quiet=False)
    with reporter.task("Measuring", 4) as advance, reporter.task("Fetching", unit="bytes"):
        advance(1)
        while not (line := lines.get(timeout=30)).startswith("Measuring: 25%"):
            pass
    assert "; Fetching: 0 bytes" in line
    assert line.endswith("\n") and line[:-1].isprintable()
