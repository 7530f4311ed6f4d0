"""What scripts see of a release, in a form that can be stored and compared with today's."""

import json
import shlex

import typer
from typer.testing import CliRunner

# The keys under these are named by the data.
_FREE = {"positions", "sources", "by_source", "by_position", "cost_curve"}
_FREE |= {"verify_seconds_by_width"}
# What these hold depends on the kernels that the machine takes.
_OPTIONAL = (".versus_no_bit_exact.", ".setup.")


def output_of(app, line, exit_code=0):
    result = CliRunner().invoke(app, [*shlex.split(line), "-q"])
    if getattr(result.exception, "exit_code", result.exit_code) != exit_code:
        raise AssertionError(result.output) from result.exception
    return result.stdout


def run(app, line):
    return json.loads(output_of(app, f"{line} --json"))


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def keys_of(value, path=""):
    """Each key's path, with the kind of its value. `null` tells no kind."""
    if isinstance(value, dict):
        free = path.rpartition(".")[2] in _FREE
        inner = [(f"{path}.{'*' if free else key}", each) for key, each in value.items()]
    else:
        inner = [(f"{path}[]", each) for each in value] if isinstance(value, list) else []
    kind = {int: "number", float: "number"}.get(type(value), type(value).__name__)
    found = {path: None if value is None else kind}
    for place, each in inner:
        found |= {key: kind or found.get(key) for key, kind in keys_of(each, place).items()}
    return found


def flags_of(app):
    """For each command, a line for each spelling: the flag, what it takes, and its variable."""

    def takes(option):
        return "-" if option.is_flag else "VALUES" if option.multiple else "VALUE"

    return {
        name: sorted(
            f"{flag} {takes(each)} {each.envvar}"
            for each in command.params
            for flag in (*each.opts, *each.secondary_opts)
            if flag.startswith("-")
        )
        for name, command in typer.main.get_command(app).commands.items()
    }


def lost(old, new):
    """The keys that are gone, or that now hold another kind of value."""
    return {
        key: (kind, new.get(key, "absent"))
        for key, kind in old.items()
        if key not in new or (kind and new[key] and kind != new[key])
        if not any(part in key for part in _OPTIONAL)
    }
