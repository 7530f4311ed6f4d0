"""Where typer's reading of a command line would surprise someone who knows llama.cpp."""

import difflib
import os
import re
import shlex
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli.commands.shell._help import GroupedHelp
from specdec_cli.commands.shell._overwrites import refuse_overwrites

json_wanted = threading.Event()
_TRUE = ("1", "true", "t", "yes", "y", "on")
# These cannot be used together, so the one that a variable sets gives way.
_RIVALS = (
    *(("prompts", other) for other in ("prompt", "prompt_flag", "files", "messages", "session")),
    ("prompt_flag", "prompt"),
    ("json_schema", "grammar"),
)


class StrictCommand(GroupedHelp):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self._keep_variables_whole(ctx)
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        self._check(ctx, args)
        rest = super().parse_args(ctx, args)
        _drop_outranked_variables(ctx)
        return rest

    def invoke(self, ctx: Any) -> Any:
        refuse_overwrites(ctx.params)
        return super().invoke(ctx)

    def _keep_variables_whole(self, ctx: Any) -> None:
        """A variable for a repeatable option is one value; typer would split it at spaces."""
        for parameter in self.params:
            if parameter.multiple and isinstance(variable := parameter.envvar, str):
                parameter.envvar = None
                if value := os.environ.get(variable):
                    ctx.default_map = {**(ctx.default_map or {}), parameter.name: [value]}

    def _check(self, ctx: Any, args: list[str]) -> None:
        takes_value = {
            flag: not getattr(parameter, "is_flag", False)
            for parameter in self.get_params(ctx)
            for flag in (*parameter.opts, *parameter.secondary_opts)
            if flag.startswith("-")
        }
        variable = os.environ.get("SPECDEC_JSON", "").lower() in _TRUE
        if "--json" in takes_value and ("--json" in args or variable):
            json_wanted.set()
        words: list[str] = []
        rest = iter(args)
        for word in rest:
            flag = word.partition("=")[0]
            if word == "--":
                words += rest
            elif word == "-" or not word.startswith("-"):
                words.append(word)
            elif flag in takes_value:
                if flag == word and takes_value[flag]:
                    next(rest, None)
            elif word.startswith("--") or len(word) == 2:
                return  # typer names an unknown flag well.
            elif _joined_flags_want_a_value(word, takes_value):
                next(rest, None)
        if len(words) > 1 and any(parameter.name == "prompt" for parameter in self.params):
            raise BadInput(
                "The prompt is one argument, so it needs quotes: "
                f"specdec {ctx.info_name} {shlex.quote(' '.join(words))}"
            )


def _drop_outranked_variables(ctx: Any) -> None:
    values = ctx.params

    def typed(name: str) -> bool:
        return bool(ctx.get_parameter_source(name).name == "COMMANDLINE")

    for pair in _RIVALS:
        if all(values.get(name) not in (None, (), []) for name in pair):
            from_variables = [name for name in pair if not typed(name)]
            # SPECDEC_PROMPTS may be meant for `bench`, so it gives way to variables too.
            if len(from_variables) == 1 or "prompts" in from_variables:
                values[from_variables[0]] = None
    may_read_stdin = "prompt" in values and values["prompts"] and not typed("prompts")
    if may_read_stdin and str(values["prompts"]) != "-" and _stdin_has_text():
        values["prompts"] = None
    for name in ("lines", "prompt_format"):
        if name in values and not values["prompts"] and not typed(name):
            values[name] = None


def _stdin_has_text() -> bool:
    """Return whether stdin holds a prompt. This waits, as reading it would."""
    return bool(sys.stdin and not sys.stdin.isatty() and sys.stdin.buffer.peek(1))  # type: ignore[union-attr]


def _joined_flags_want_a_value(word: str, takes_value: Mapping[str, bool]) -> bool:
    """Return whether the next word is a value for joined flags, such as `-qn`.

    `-qv` and `-n24` are fine. A word such as `-seed` is refused, and not read as `-s eed`.
    """
    for place, letter in enumerate(word[1:], start=2):
        if f"-{letter}" not in takes_value or letter == "h":
            break
        if takes_value[f"-{letter}"]:
            value = word[place:]
            is_word = (
                re.fullmatch(r"[a-z][a-z_-]*[0-9.]*", value.partition("=")[0]) and value != "auto"
            )
            if is_word and not (letter in "fm" and os.path.lexists(Path(value))):
                break
            return not value
    else:
        return False
    near = difflib.get_close_matches(f"-{word.partition('=')[0]}", takes_value, 1, 0.75)
    hint = f"Did you mean {near[0]}?" if near else "--help lists the flags."
    raise BadInput(f"There is no flag {word}. {hint}")
