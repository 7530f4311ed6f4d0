"""`--help`: the examples first, then the options in groups, compact enough for 80 columns."""

import inspect
from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

_FLAGS_COLUMN = 28


class GroupedHelp(TyperCommand):
    def get_short_help_str(self, limit: int = 45) -> str:
        """The whole first line, which the list of commands wraps."""
        return inspect.cleandoc(self.help or "").partition("\n")[0]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        formatter.write(f"\n{inspect.cleandoc(self.help or '')}\n")
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if text := getattr(parameter, "help", None):
                is_option = parameter.opts[0].startswith("-")
                title = getattr(parameter, "rich_help_panel", None) or "Other"
                groups[title if is_option else "Arguments"].append((_usage(parameter), text))
        for title, rows in groups.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=_FLAGS_COLUMN)


def _usage(parameter: Any) -> str:
    if not parameter.opts[0].startswith("-"):
        return str(parameter.metavar or parameter.name.upper())
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"{flags} {parameter.metavar or ''}".strip()
