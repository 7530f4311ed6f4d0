"""Writes a benchmark's report to files, in the format that each name's extension asks for."""

import csv
import io
import os
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._json import SCHEMA
from specdec_cli._storage import check_writable, replacing
from specdec_cli.display._console import inert_line, json_line
from specdec_cli.display._markdown import document, escaped, escaped_around_code, fact_list, table
from specdec_cli.display.bench._html import as_html
from specdec_cli.display.bench._tables import facts, grids, relative_costs
from specdec_cli.evaluation.bench._report import Figures, Report

_FIGURES = [field.name for field in fields(Figures)]
_BAR_CELLS = 30


def check_exports(paths: Sequence[Path]) -> None:
    """Refuse now what would otherwise fail after minutes of measuring."""
    for path in paths:
        if path.suffix.lower() not in _FORMATS:
            raise BadInput(f"--export {path}: the name must end in {', '.join(_FORMATS)}.")
        try:
            problem = _obstacle(path)
        except OSError as error:
            problem = error.strerror
        if problem:
            raise BadInput(f"--export {path} cannot be written: {problem}. Choose another path.")


def write_exports(report: Report, paths: Sequence[Path]) -> None:
    """Write each export, even if another fails."""
    failures = []
    for path in paths:
        content = _FORMATS[path.suffix.lower()](report).encode("utf-8", "backslashreplace")
        try:
            with replacing(path.resolve()) as scratch:
                scratch.write_bytes(content)
        except OSError as error:
            failures.append(f"Cannot write {path}: {error.strerror or error}.")
    if failures:
        raise EnvironmentFailure("\n".join([*failures, "Free some space, or export elsewhere."]))


def as_csv(report: Report) -> str:
    """A row for each arm as a whole, with no category, then one for each of its categories."""
    text = io.StringIO()
    writer = csv.writer(text)
    added = ["clients", "at_once"] if report.parallel else []
    writer.writerow(["arm", "category", *_FIGURES, "lossless", "partial", "schema", *added])
    for arm in report.arms:
        for category, figures in {"": arm, **arm.categories}.items():
            values = [getattr(figures, name) for name in _FIGURES]
            row = [arm.name, category, *values, arm.lossless, report.partial, SCHEMA]
            writer.writerow(map(_csv_cell, [*row, *(None for _ in added)]))
    lossless = {arm.name: arm.lossless for arm in report.arms}
    for each in report.parallel:
        values = [getattr(each, name, None) for name in _FIGURES]
        row = [each.label, "", *values]
        row += [lossless[each.arm], report.partial, SCHEMA, each.clients, each.at_once]
        writer.writerow(map(_csv_cell, row))
    return text.getvalue()


def as_markdown(report: Report) -> str:
    blocks = [
        "## specdec bench" + (" (partial)" if report.partial else ""),
        escaped_around_code(report.recommendation),
        *(f"> **Warning:** {escaped(warning)}" for warning in report.warnings),
        "\n".join(
            f"- {'Passed' if gate.passed else '**Failed**'} `{gate.gate}`: "
            + escaped(f"{gate.arm} {gate.message}")
            for gate in report.gates
        ),
    ]
    for grid in grids(report):
        blocks += [f"### {escaped(grid.title)}", table(grid), escaped(grid.note)]
    if len(costs := relative_costs(report)) > 1:
        cells = _BAR_CELLS / max(costs.values())
        bars = [f"{n:>3} {'█' * round(cost * cells)} {cost:.2f}x" for n, cost in costs.items()]
        blocks += ["### Cost of verifying n tokens, against 1", "\n".join(["```", *bars, "```"])]
    return document([*blocks, "### Environment", fact_list(facts(report).items())])


def _obstacle(path: Path) -> str | None:
    if not path.resolve().parent.is_dir():
        return f"the folder {path.parent} does not exist"
    if path.exists():
        if not path.is_file():
            return "it is not a plain file"
        if not os.access(path, os.W_OK):
            return "it is read-only"
    check_writable(path.resolve())
    return None


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return round(value, 6)
    if isinstance(value, str):
        # Spreadsheets run a cell that starts with one of these as a formula.
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + inert_line(value)
    return value


_FORMATS: dict[str, Callable[[Report], str]] = {
    ".json": lambda report: json_line(report.as_json()),
    ".csv": as_csv,
    ".md": as_markdown,
    ".html": as_html,
}
