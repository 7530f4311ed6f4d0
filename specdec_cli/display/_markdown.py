"""Markdown in which no name or message can become markup."""

import re
from collections.abc import Iterable

from specdec_cli.display._console import inert_line
from specdec_cli.display.bench._tables import Grid


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"


def table(grid: Grid) -> str:
    rule = ["---" if index < grid.labels else "---:" for index in range(len(grid.columns))]
    rows = [grid.columns, rule, *([escaped(cell) for cell in row] for row in grid.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def fact_list(facts: Iterable[tuple[str, object]]) -> str:
    return "\n".join(f"- **{escaped(name)}:** {escaped(str(value))}" for name, value in facts)


def escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]|:(?=[\w+-]+:)", r"\\\g<0>", inert_line(text))


def escaped_around_code(text: str) -> str:
    parts = re.split(r"(`[^`]+`)", inert_line(text))
    return "".join(part if index % 2 else escaped(part) for index, part in enumerate(parts))
