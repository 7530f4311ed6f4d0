"""What `chat` shows by default: dimmed thoughts, and Markdown that is styled as it arrives."""

from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli.chat._answer import Part
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.display.answer._painters import ReadingPainter
from specdec_cli.display.answer._stream import open_stream
from specdec_cli.display.answer._styling import MarkdownStyler
from tests.display.fakes import capital


def styled(*pieces):
    styler = MarkdownStyler()
    spans = [span for piece in pieces for span in styler.push(piece)] + styler.push("", last=True)
    runs = groupby(spans, key=lambda span: span[1])
    return [("".join(text for text, _ in run), style) for style, run in runs]


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("## Title\nText", [("Title\n", "bold"), ("Text", "")]),
        ("**a `b`** *c*", [("a ", "bold"), ("b", "bold magenta"), (" ", ""), ("c", "italic")]),
        ("`**x**`", [("**x**", "magenta")]),
        ("``a`b``", [("a`b", "magenta")]),
        ("  * one", [("  • ", "not bold"), ("one", "")]),
        ("```\n# *a*\n```", [("```\n", "dim"), ("# *a*\n", "default"), ("```", "dim")]),
        ("````\n```\n- a", [("````\n", "dim"), ("```\n- a", "default")]),
    ],
)
def test_markup_becomes_style(text, spans):
    assert styled(text) == spans


@pytest.mark.parametrize(
    "text",
    ["2 * 3 * 4", "a*b*c", "f(*args, **kwargs)", "#tag", "-1", "a `b\nc` **d", "__init__", "<b>"],
)
def test_what_is_not_markup_stays_as_written(text):
    assert styled(text) == [(text, "")]


@given(st.lists(st.text("*`#-~1. a\n", max_size=5), max_size=12))
def test_no_word_is_lost_and_the_cuts_do_not_matter(pieces):
    spans = styled(*pieces)
    assert spans == styled("".join(pieces))
    assert sum(text.count("a") for text, _ in spans) == "".join(pieces).count("a")


def test_a_marker_that_is_never_closed_does_not_hold_a_long_line_back():
    assert MarkdownStyler().push("*" + "word " * 40)


def watch(terminal, *, thoughts):
    """Return the screen in mid-thought, and at the end."""
    rounds = [
        [Part("marker", "<think>\n"), Part("reasoning", "Hmm, ")],
        [Part("marker", "</think>"), Part("content", "1. **Go** " + "on " * 14 + "\x1b")],
        [Part("content", "\n```\n" + "x " * 21)],
    ]
    painter, screens = ReadingPainter(thoughts=thoughts, markdown=True), []
    options = {"quiet": False, "explain": False, "speculating": True, "label": str}
    with open_stream(**options, painter=painter) as stream:
        for finished, parts in zip(capital().rounds, rounds, strict=False):
            stream.show(finished, Statistics(tokens=[1, 2]), parts)
            screens.append(terminal.lines())
    return screens[0], terminal.lines()


ANSWER = ["1. Go" + " on" * 11, r"   on on on \x1b", "```", ("x " * 20).strip(), "x"]


def test_a_thought_is_dimmed_and_set_apart(attach_terminal):
    terminal = attach_terminal(columns=40)
    assert watch(terminal, thoughts=True)[1] == ["Thinking…", "Hmm,", "", *ANSWER]
    assert "\x1b[2mHmm, " in terminal.getvalue() and "\x1b[32m" not in terminal.getvalue()


def test_a_hidden_thought_shows_a_sign_of_life_and_leaves_no_trace(attach_terminal):
    during, after = watch(attach_terminal(columns=40), thoughts=False)
    assert (during[-1], after) == ("Thinking · 2 tokens", ANSWER)
