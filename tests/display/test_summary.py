import pytest
from rich.cells import cell_len

from specdec_cli.config._settings import Settings
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.display.answer._summary import print_summary
from tests.display.fakes import Script, capital


@pytest.fixture
def summary(capsys):
    def lines(rounds, *, bit_exact=True, **settings):
        stats = Statistics.of(rounds)
        print_summary(stats, Settings(target="t", **settings), seed=2**64 - 1, bit_exact=bit_exact)
        out, err = capsys.readouterr()
        assert not out and "…" not in err
        assert max(map(cell_len, err.splitlines())) <= 60
        return [" ".join(line.replace("━", "").split()) for line in err.splitlines()]

    return lines


def test_guesses_are_counted_by_source_and_by_position(summary):
    lines = summary(capital().rounds)
    assert [line for line in lines if line.strip("─")] == [
        "Guesses Drafted Accepted Rejected Rate",
        "draft 4 2 2 50%",
        "lookup 1 1 0 100%",
        "total 5 3 2 60%",
        "position 1 2 2 0 100%",
        "position 2 1 1 0 100%",
        "position 3 1 0 1 0%",
        "position 4 1 0 1 0%",
        "Tokens 7",
        "Tokens per round 2.00",
        "Tokens per second 4.0",
        "Time to first token 0.50 s",
    ]


def test_the_late_positions_of_long_drafts_share_rows(summary):
    lines = summary(Script().add(["a"] * 20, ["b"] * 20, "c").rounds)
    assert [line for line in lines if line.startswith("position")][7:] == [
        "position 8 1 1 0 100%",
        "position 9-16 8 8 0 100%",
        "position 17-32 16 4 12 25%",
        "position 33-40 8 0 8 0%",
    ]


def test_a_lossy_sampled_inexact_run_says_so(summary):
    rounds = Script().add(["a", "b"], [], "c", given_up=(0.5, 0.75)).rounds
    text = " ".join(summary(rounds, accept="threshold", temperature=1, bit_exact=False))
    assert "Lossy 2 of 4 tokens kept only by --threshold 0.3, giving up 1.25 nats" in text
    assert f"Seed {2**64 - 1}" in text
    assert "Not bit-exact" in text


def test_no_speed_is_claimed_for_one_token_or_none(summary):
    assert summary(Script().rounds) == ["", "Tokens 1", "Time to first token 0.50 s"]
    assert summary([]) == ["", "Tokens 0"]


def test_an_idle_drafter_differs_from_plain_decoding(summary):
    rounds = Script().add(own="a").rounds
    assert "Guesses none drafted" in summary(rounds)
    assert "Guesses none drafted" not in summary(rounds, draft="none")
