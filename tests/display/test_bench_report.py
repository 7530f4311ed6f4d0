import csv
import io
import json
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.display.bench._exports import as_csv, as_markdown, check_exports, write_exports
from specdec_cli.display.bench._html import as_html
from specdec_cli.display.bench._terminal import show_report
from tests.bench.fakes import FakeTestbed, arm, prepared, prompt, report_of

AWKWARD = ["[/INST]", "[bold]x", ":smile:", "<script>", "=1+1", "a|b*c*"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def report():
    testbed = FakeTestbed({"<b>.gguf": 1.5, "lookup": 0.8}, slows_plain=True)
    candidates = [arm("<b>.gguf"), arm("lookup", accept="threshold")]
    prompts = [prompt("a", category) for category in [*AWKWARD, "red\x1b[31m"]]
    return report_of(testbed, candidates, prompts=prompts, min_speedup=1)


def shown(report, **options):
    console = Console(file=io.StringIO(), color_system=None, legacy_windows=False, **options)
    show_report(report, console)
    return console.file.getvalue()


def test_the_terminal_shows_every_part_and_takes_names_literally(report):
    text = shown(report)
    parts = ["By arm", "By category", "plain --no-bit-exact", "lossy arms cost", "time went"]
    parts += ["draft position", "verifying n tokens", "1.80x", "FAILED min-speedup", "Peak memory"]
    assert [part for part in [*parts, *AWKWARD, report.recommendation] if part not in text] == []
    assert "\x1b" not in text


@pytest.mark.parametrize("width", [20, 60, 80, 200])
def test_no_figure_is_cut_on_a_narrow_terminal(report, width):
    text = shown(report, width=width, force_terminal=True)
    assert "1.50x (1.50-1.50)" in text
    assert "14/14" in text
    assert "…" not in text


def test_noise_is_said_plainly():
    text = shown(report_of(FakeTestbed(), prompts=[prompt("a")], runs=1), width=200)
    assert "1.50x?" in text
    assert "A single measurement has no interval" in text


def test_csv_has_a_row_for_each_arm_and_category_and_no_formula(report):
    rows = list(csv.DictReader(io.StringIO(as_csv(report))))
    assert len(rows) == 3 * 8
    whole = rows[8]
    assert (whole["arm"], whole["category"], whole["speedup"]) == ("<b>.gguf k=auto", "", "1.5")
    assert (whole["identical"], whole["partial"], whole["schema"]) == ("true", "false", "1")
    assert "'=1+1" in {row["category"] for row in rows}


def test_markdown_renders_names_as_they_are(report):
    page = Page(MarkdownIt().enable("table").render(as_markdown(report)))
    assert set(AWKWARD) <= set(page.texts)
    assert "Failed" in page.texts
    assert {"script", "b", "em"}.isdisjoint(tag for tag, _ in page.tags)


def test_html_is_self_contained_with_charts_and_inert_names(report):
    page = Page(as_html(report))
    tags = [tag for tag, _ in page.tags]
    assert set(AWKWARD) <= set(page.texts)
    assert {"script", "b", "link", "img"}.isdisjoint(tags)
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    widths = [float(bar["width"].rstrip("%")) for tag, bar in page.tags if tag == "rect"]
    assert [width / widths[0] for width in widths[:3]] == pytest.approx([1, 1.5, 0.8], rel=1e-3)
    assert max(widths) <= 100


def test_a_report_of_nothing_is_still_written_and_marked_partial(tmp_path):
    empty = prepared(FakeTestbed()).report()
    paths = [tmp_path / name for name in ("a.json", "a.csv", "a.MD", "a.html")]
    write_exports(empty, paths)
    assert json.loads(paths[0].read_text())["partial"] is True
    assert next(csv.DictReader(io.StringIO(paths[1].read_text())))["partial"] == "true"
    assert all("(partial)" in path.read_text("utf-8") for path in paths[2:])
    assert "Nothing can be recommended" in shown(empty)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out.xlsx", "must end in .json, .csv, .md, .html"),
        ("missing/out.json", "does not exist"),
        ("folder.json", "not a plain file"),
        ("x" * 300 + ".json", "cannot be written"),
    ],
    ids=lambda value: value[:20],
)
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name, message):
    (tmp_path / "folder.json").mkdir()
    with pytest.raises(BadInput, match=message):
        check_exports([tmp_path / name])


def test_checking_leaves_the_folder_as_it_was(tmp_path):
    (tmp_path / "old.json").write_text("kept")
    check_exports([tmp_path / "old.json", tmp_path / "new.csv"])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.json": "kept"}


def test_one_failed_export_does_not_cost_the_others(report, tmp_path):
    (tmp_path / "a.csv").mkdir()
    with pytest.raises(EnvironmentFailure, match=r"Cannot write .*a\.csv"):
        write_exports(report, [tmp_path / "a.csv", tmp_path / "a.json"])
    assert json.loads((tmp_path / "a.json").read_text())["schema"] == 1
