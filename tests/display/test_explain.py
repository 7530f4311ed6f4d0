import pytest
from rich.cells import cell_len

from specdec_cli.display.answer._explain import print_rejections, rejection_records
from tests.display.fakes import Script, capital


def test_a_record_sets_the_first_wrong_guess_beside_the_targets_token():
    script = capital()
    assert rejection_records(script.rounds, script.label) == [
        {
            "round": 1,
            "position": 13,
            "before": "The capital of",
            "source": "draft",
            "guess": " France",
            "guess_token": 3,
            "guess_probability": 0.125,
            "target": " Japan",
            "target_token": 5,
            "target_probability": 0.75,
        }
    ]


def test_the_text_before_is_a_short_tail_across_rounds():
    script = Script("x" * 500).add(["a"], ["?"], "b").add([], ["?"], "c")
    records = rejection_records(script.rounds, script.label)
    assert [record["before"] for record in records] == ["x" * 39 + "a", "x" * 38 + "ab"]


@pytest.mark.parametrize("columns", [60, 120])
def test_the_table_fits_and_shows_odd_tokens_whole(capsys, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    script = Script("東京" * 40 + "\nend").add([], ["[/INST]"], "\x1b\n", source="lookup")
    script.add([], ["=" * 81], ":smile:")
    print_rejections(rejection_records(script.rounds, script.label))
    out, err = capsys.readouterr()
    assert not out and err.count("=") == 81 and '":smile:"' in err
    assert max(map(cell_len, err.splitlines())) <= columns
    row = next(line for line in err.splitlines() if "INST" in line).split()
    assert row[0].endswith(r"京\nend")
    assert row[1:] == ['"[/INST]"', "12%", r'"\x1b\n"', "75%", "lookup"]


def test_no_rejections_is_said_in_words(capsys):
    print_rejections([])
    assert capsys.readouterr().err.strip() == "No guess was rejected."
