"""A benchmark's report on a terminal or in a log."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from specdec_cli.bench._report import Report
from specdec_cli.display._bench_tables import Grid, facts, grids, relative_costs
from specdec_cli.display._console import inert_line

_BAR_CELLS = 40
_UNLIMITED_WIDTH = 1000


def show_report(report: Report, console: Console) -> None:
    for name, value in facts(report).items():
        console.print(Text.assemble((inert_line(f"{name}: "), "bold"), inert_line(value)))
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
    console.print(Text(inert_line(title), "bold"))


def _show_grid(grid: Grid, console: Console) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, column in enumerate(grid.columns):
        if index < grid.labels:
            table.add_column(column, overflow="fold", min_width=len(column))
        else:
            table.add_column(column, justify="right", no_wrap=True)
    for row in grid.rows:
        table.add_row(*(Text(inert_line(cell)) for cell in row))
    # Names may wrap to fit a terminal, but no figure is ever cut, and a log gets whole lines.
    full = console.measure(table, options=console.options.update(width=_UNLIMITED_WIDTH)).maximum
    names = [max(len(row[index]) for row in grid.rows) for index in range(grid.labels)]
    least = full - sum(max(length - 12, 0) for length in names)
    table.width = max(least, min(full, console.width)) if console.is_terminal else full
    _heading(grid.title, console)
    console.print(table, crop=False)
    if grid.note:
        console.print(Text(grid.note, "dim"))


def _show_costs(costs: dict[int, float], console: Console) -> None:
    if len(costs) < 2:
        return
    _heading("Cost of verifying n tokens, against 1", console)
    block = "#" if console.options.ascii_only else "█"
    cells = min(_BAR_CELLS, max(console.width - 12, 1)) / max(costs.values())
    for width, cost in costs.items():
        bar = block * max(round(cost * cells), 1)
        console.print(Text.assemble(f"{width:>3} ", (bar, "cyan"), f" {cost:.2f}x"), soft_wrap=True)
