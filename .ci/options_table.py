"""Writes the options in docs/commands.md from the commands' own help; --check only compares."""

import sys
from collections import defaultdict
from pathlib import Path

import typer

from specdec_cli.commands._app import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
MARKER = "<!-- Written by .ci/options_table.py from here on. -->\n"


def tables() -> str:
    panels: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            if option.opts[0].startswith("-"):
                flags = ", ".join(f"`{flag}`" for flag in (*option.opts, *option.secondary_opts))
                value = f" `{option.metavar}`" if (option.metavar or "").strip() else ""
                panels[option.rich_help_panel][flags + value, option.help].append(name)
    return "".join(
        f"\n### {panel}\n\n| Option | Meaning | Commands |\n|---|---|---|\n"
        + "".join(f"| {' | '.join(row)} | {', '.join(names)} |\n" for row, names in rows.items())
        for panel, rows in panels.items()
    )


current = PAGE.read_text(encoding="utf-8")
wanted = current.partition(MARKER)[0] + MARKER + tables()
if "--check" not in sys.argv:
    PAGE.write_text(wanted, encoding="utf-8")
elif current != wanted:
    sys.exit("docs/commands.md no longer matches --help. Run: python .ci/options_table.py")
