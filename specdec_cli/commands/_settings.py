"""How flags, variables, a request's body and a profile combine into settings."""

import json
import re
from collections.abc import Mapping
from typing import Any, Self

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.commands._options import ConstraintOptions
from specdec_cli.config._profiles import DEFAULT_PROFILE, load_profile
from specdec_cli.config._settings import LOOKUP, Settings, first_problem
from specdec_cli.engine.assembly._constraints import with_constraint

_SHORT_FLAGS = {"draft_tokens": " (-k)", "max_tokens": " (-n)", "threads": " (-t)", "ctx": " (-c)"}


class Flags:
    """The settings among these option groups and flags. None means not given."""

    def __init__(self, *groups: Any, **flags: object) -> None:
        values = {name: value for group in groups for name, value in vars(group).items()} | flags
        self._given: dict[str, Any] = {
            name: value
            for name, value in values.items()
            if name in Settings.model_fields and value is not None and value != []
        }
        self._variables = _template_variables(self._given.pop("template_vars", []))
        if biases := self._given.get("logit_bias"):
            self._given["logit_bias"] = _logit_bias(biases)
        self._check()
        chosen = values.get("profile") or (None if "target" in self._given else DEFAULT_PROFILE)
        self._profile = load_profile(str(chosen)).values if chosen else {}
        if "target" not in self._given | self._profile:
            raise BadInput(f"The profile {chosen} has no target. Add one, or give --target.")

    def settings(
        self, asked: Mapping[str, Any] | None = None, defaults: Mapping[str, object] | None = None
    ) -> Settings:
        """Flags first, then what a request `asked` for, then the profile, then `defaults`."""
        layers: list[Mapping[str, Any]] = [defaults or {}, self._profile, asked or {}, self._given]
        merged = {name: value for layer in layers for name, value in layer.items()}
        variables = [*(layer.get("template_vars", {}) for layer in layers), self._variables]
        merged["template_vars"] = {name: each[name] for each in variables for name in each}
        return Settings.model_validate(merged)

    def constrained(self, options: ConstraintOptions) -> Self:
        """Read the schema or grammar once, however many requests follow."""
        settings = with_constraint(self.settings(), options.json_schema, options.grammar)
        if options != ConstraintOptions():
            self._given |= {"json_schema": settings.json_schema, "grammar": settings.grammar}
        return self

    def _check(self) -> None:
        given = self._given
        if problem := first_problem(given):
            name, fault = problem
            flag = f"--{name.replace('_', '-')}{_SHORT_FLAGS.get(name, '')}"
            raise BadInput(f"{flag} {fault}, not {given[name]!r}.")
        if str(given.get("draft")).isdecimal():
            raise BadInput(
                f"--draft takes a model. For the number of guesses: -k {given['draft']}."
            )
        if (
            "draft" in given
            and given.get("lookup") is False
            and Settings.partial(given).draft == (LOOKUP,)
        ):
            raise BadInput("--draft lookup and --no-lookup leave nothing to guess with: drop one.")


def settings_from(
    *groups: Any, defaults: Mapping[str, object] | None = None, **flags: object
) -> Settings:
    return Flags(*groups, **flags).settings(defaults=defaults)


def hint_at_escapes(stops: list[str], reporter: Reporter) -> None:
    for stop in stops:
        if escape := re.search(r"\\[nrt]", stop):
            quoted = stop.replace("'", r"\'")
            reporter.notice(
                f"--stop takes {escape[0]} as two characters. "
                f"For the one that it stands for, bash and zsh have --stop $'{quoted}'."
            )


def _logit_bias(values: list[str]) -> dict[str, str]:
    """Each value has one or more of `ID=X`, or of llama.cpp's `ID+X` and `ID-X`."""
    biases = {}
    for pair in (pair.strip() for value in values for pair in value.split(",")):
        if not (match := re.fullmatch(r"([0-9]+)(?:=|(?=[+-]))(.+)", pair)):
            raise BadInput(f"--logit-bias takes a token's id and a number, as in 42=-5: {pair!r}.")
        biases[match[1]] = match[2]
    return biases


def _template_variables(assignments: list[str]) -> dict[str, object]:
    variables: dict[str, object] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or not name.isidentifier():
            raise BadInput(f"--template-var takes NAME=VALUE, not {assignment!r}.")
        word = text.strip().lower()
        try:
            variables[name] = json.loads(word if word in ("true", "false") else text)
        except (ValueError, RecursionError):
            variables[name] = text
    return variables
