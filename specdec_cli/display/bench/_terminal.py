"""A benchmark's report on a terminal or in a log."""

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from specdec_cli.display._console import inert_line
from specdec_cli.display.bench._tables import Grid, facts, grids, relative_costs
from specdec_cli.evaluation.bench._report import Report

_BAR_CELLS = 40
_GAP = "  "


def show_report(report: Report, console: Console) -> None:
    for name, value in facts(report).items():
        fact = Text.assemble((inert_line(f"{name}: "), "bold"), inert_line(value))
        console.print(fact, soft_wrap=True)
    for grid in grids(report):
        _show_grid(grid, console)
    _show_costs(relative_costs(report), console)
    if report.gates:
        _heading("Gates", console)
    for gate in report.gates:
        outcome = ("passed", "green") if gate.passed else ("FAILED", "bold red")
        line = inert_line(f" {gate.gate}: {gate.arm} {gate.message}")
        console.print(Text.assemble(outcome, line), soft_wrap=True)
    console.print()
    console.print(Text(inert_line(report.recommendation), "bold"), soft_wrap=True)


def _heading(title: str, console: Console) -> None:
    console.print()
    console.print(Text(inert_line(title), "bold"), soft_wrap=True)


def _show_grid(grid: Grid, console: Console) -> None:
    """Print a table without rich's layout, which would cut figures or names to fit."""
    rows = [[inert_line(cell) for cell in row] for row in [grid.columns, *grid.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    if console.is_terminal:
        excess = max(sum(widths) + len(_GAP) * (len(widths) - 1) - console.width, 0)
        widths[0] = max(widths[0] - excess, len(grid.columns[0]))
    header, *body = (_line(row, widths, grid.labels) for row in rows)
    rule = ("-" if console.options.ascii_only else "─") * cell_len(header)
    _heading(grid.title, console)
    console.print(Text("\n".join([header, rule]), "dim"), soft_wrap=True)
    console.print(Text("\n".join(body)), soft_wrap=True)
    if grid.note:
        console.print(Text(grid.note, "dim"), soft_wrap=True)


def _line(row: list[str], widths: list[int], labels: int) -> str:
    if cell_len(row[0]) > widths[0]:  # A name that does not fit stands above its figures.
        return f"{row[0]}\n{_line(['', *row[1:]], widths, labels)}"
    cells = []
    for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
        padding = " " * (width - cell_len(cell))
        cells.append(cell + padding if index < labels else padding + cell)
    return _GAP.join(cells)


def _show_costs(costs: dict[int, float], console: Console) -> None:
    if len(costs) < 2:
        return
    _heading("Cost of verifying n tokens, against 1", console)
    block = "#" if console.options.ascii_only else "█"
    cells = min(_BAR_CELLS, max(console.width - 12, 1)) / max(costs.values())
    for width, cost in costs.items():
        bar = block * max(round(cost * cells), 1)
        console.print(Text.assemble(f"{width:>3} ", (bar, "cyan"), f" {cost:.2f}x"), soft_wrap=True)
