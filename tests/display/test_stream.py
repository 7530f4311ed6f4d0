import io
import os
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from specdec_cli.decoding._statistics import Statistics
from specdec_cli.display._console import ConsoleReporter
from specdec_cli.display.answer._stream import open_stream
from specdec_cli.display.answer._wrapping import WordWrapper, column_after
from tests.display.fakes import Script, Terminal, capital

HOSTILE = "[bold][/INST] :smile: \x1b[2J\x1b]0;title\x07\r\x9b"


def play(script, *, after_round=lambda: None, quiet=False, explain=False, speculating=True):
    stats = Statistics()
    with open_stream(
        quiet=quiet, explain=explain, speculating=speculating, label=script.label
    ) as stream:
        for finished in script.rounds:
            stats.add(finished)
            stream.show(finished, stats)
            after_round()


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("no newline", "no newline\n"),
        ("one\n", "one\n"),
        ("", "\n"),
        (HOSTILE, HOSTILE + "\n"),
        ("東京🦜\t" + "x" * 81, "東京🦜\t" + "x" * 81 + "\n"),
    ],
)
def test_a_pipe_gets_the_text_and_a_final_newline(capsysbinary, monkeypatch, text, printed):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    play(Script(text).add([], ["wrong"], ""), explain=True)
    assert capsysbinary.readouterr() == (printed.encode(), b"")


def test_a_pipe_gets_each_round_at_once_with_no_translation(monkeypatch):
    pipe = io.BytesIO()
    windows = io.TextIOWrapper(io.BufferedWriter(pipe), encoding="cp1252", newline="\r\n")
    monkeypatch.setattr(sys, "stdout", windows)
    seen = []
    play(Script("é\n").add(["b"], [], "\r\n"), after_round=lambda: seen.append(pipe.getvalue()))
    assert seen == ["é\n".encode(), "é\nb\r\n".encode()]


def test_an_interrupted_answer_keeps_its_text_and_ends_its_line(capsysbinary):
    with pytest.raises(KeyboardInterrupt):
        play(capital(), after_round=interrupt)
    assert capsysbinary.readouterr().out == b"The\n"


def test_a_failure_before_any_text_prints_nothing(capsysbinary):
    with (
        pytest.raises(KeyboardInterrupt),
        open_stream(quiet=False, explain=False, speculating=True, label=str),
    ):
        interrupt()
    assert capsysbinary.readouterr().out == b""


def test_an_interruption_stays_one_when_the_reader_has_gone_too(monkeypatch):
    class Pipe(io.BytesIO):
        def write(self, data):
            if self.tell():
                raise BrokenPipeError
            return super().write(data)

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Pipe()))
    with pytest.raises(KeyboardInterrupt):
        play(capital(), after_round=interrupt)


def test_the_footer_follows_the_text_and_leaves_only_the_legend(attach_terminal):
    terminal = attach_terminal()
    screens = []
    play(capital(), after_round=lambda: screens.append(terminal.lines()))
    assert screens[1] == [
        "The capital of",  # The last word waits for its end.
        "",
        "■ target  ■ draft",
        "4 tokens · 6.0 tokens/s · 50% of 4 guesses accepted",
    ]
    assert terminal.lines() == ["The capital of Japan is Tokyo.", "", "■ target  ■ draft  ■ lookup"]


def test_tokens_are_coloured_by_origin(attach_terminal):
    terminal = attach_terminal()
    play(capital())
    assert "\x1b[32m capital of\x1b[0m " in terminal.getvalue()
    assert "\x1b[36m is\x1b[0m " in terminal.getvalue()


def test_explain_strikes_rejected_guesses_through_in_place(attach_terminal):
    terminal = attach_terminal()
    play(capital().add([], ["\n\x1b"], "!"), explain=True)
    assert terminal.lines()[0] == r"The capital of France is Japan is Tokyo.\n\x1b!"
    assert "\x1b[9;31m France is\x1b[0m" in terminal.getvalue()


def test_no_color_keeps_the_strike_and_drops_the_colours(attach_terminal, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    terminal = attach_terminal()
    play(capital(), explain=True)
    assert " capital of\x1b[9m France is\x1b[0m " in terminal.getvalue()
    assert "■" not in terminal.getvalue()


@pytest.mark.parametrize("quiet", [False, True])
def test_escape_sequences_and_markup_are_inert_on_a_terminal(attach_terminal, quiet):
    terminal = attach_terminal()
    play(Script(HOSTILE), quiet=quiet, speculating=False)
    assert terminal.lines() == [r"[bold][/INST] :smile: \x1b[2J\x1b]0;title\x07\r\x9b"]


@pytest.mark.parametrize(
    ("quiet", "streams", "term"),
    [
        (True, ("stdout", "stderr"), "xterm"),
        (False, ("stdout",), "xterm"),
        (False, ("stdout", "stderr"), "dumb"),
    ],
)
def test_a_terminal_can_get_only_the_text(attach_terminal, monkeypatch, quiet, streams, term):
    monkeypatch.setenv("TERM", term)
    terminal = attach_terminal(streams=streams)
    play(capital(), quiet=quiet, explain=True)
    assert terminal.getvalue() == "The capital of Japan is Tokyo.\n"


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    pieces=st.lists(st.text("abc 東🦜\n\t\ufe0f", max_size=12), min_size=1, max_size=30),
    columns=st.integers(4, 20),
    rows=st.integers(2, 6),
)
def test_the_screen_ends_as_if_the_wrapped_text_alone_was_printed(
    attach_terminal, pieces, columns, rows
):
    terminal = attach_terminal(columns=columns, rows=rows)
    script = Script(pieces[0])
    for piece in pieces[1:]:
        script.add(own=piece)
    play(script, speculating=False)
    wrapper = WordWrapper()
    spans = wrapper.wrap([("".join(pieces), "")], 0, columns)
    spans += wrapper.release(column_after(spans, 0, columns), columns)
    text = "".join(text for text, _ in spans)
    assert "".join(text.split()) == "".join("".join(pieces).split())
    expected = Terminal(None, columns, rows)
    expected.write(text)
    assert terminal.lines() == expected.lines()


@pytest.mark.parametrize("columns", range(12, 30))
def test_lines_break_between_words_however_the_tokens_fall(attach_terminal, columns):
    text = "A cheap drafter guesses the next tokens, and the target checks them all in one batch."
    terminal = attach_terminal(columns=columns, rows=20)
    script = Script(text[:3])
    for start in range(3, len(text), 3):
        script.add(own=text[start : start + 3])
    play(script, speculating=False)
    assert [line.rstrip() for line in terminal.lines()] == textwrap.wrap(text, columns)


def test_a_resized_terminal_loses_no_text_and_gets_its_footer_back(attach_terminal, monkeypatch):
    terminal = attach_terminal(columns=20)
    screens = []

    def resize():
        terminal.columns = 10
        monkeypatch.setattr(os, "get_terminal_size", lambda *_: os.terminal_size((10, 10)))
        screens.append(terminal.getvalue())

    play(Script("aaaa ").add(own="bbbb ").add(own="c\n"), after_round=resize, speculating=False)
    assert terminal.lines() == ["aaaa bbbb", "c"]
    assert [screen.count("token") for screen in screens] == [1, 1, 2]


def test_a_round_writes_no_more_late_in_an_endless_line_than_early(attach_terminal):
    terminal = attach_terminal()
    script = Script()
    for _ in range(2000):
        script.add([" word"], [], " more")
    written = []
    play(script, after_round=lambda: written.append(terminal.tell()))
    assert written[-1] - written[-101] < 1.1 * (written[200] - written[100])


def test_a_notice_in_mid_answer_gets_its_own_line(attach_terminal):
    terminal = attach_terminal()
    notices = ["The draft has stopped."]
    reporter = ConsoleReporter(quiet=False)
    play(capital(), after_round=lambda: notices and reporter.notice(notices.pop()))
    assert terminal.lines()[:3] == [
        "The",
        "note: The draft has stopped.",
        " capital of Japan is Tokyo.",
    ]


def test_an_interruption_clears_the_running_figures(attach_terminal):
    terminal = attach_terminal()
    with pytest.raises(KeyboardInterrupt):
        play(capital(), after_round=interrupt, speculating=False)
    assert terminal.lines() == ["The"]
