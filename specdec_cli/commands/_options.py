"""Options that several commands share, and how they combine with variables and a profile."""

import dataclasses
import functools
import inspect
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from specdec_cli._errors import BadInput
from specdec_cli.commands._verbosity import be_verbose

if TYPE_CHECKING:
    from specdec_cli.config._settings import Settings


_SHORT_FLAGS = {"draft_tokens": " (-k)", "max_tokens": " (-n)", "threads": " (-t)", "ctx": " (-c)"}


class WholeVariables(TyperCommand):
    """A variable for a repeatable option is one value; typer would split it at spaces."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for parameter in self.params:
            if parameter.multiple and isinstance(variable := parameter.envvar, str):
                parameter.envvar = None
                if value := os.environ.get(variable):
                    ctx.default_map = {**(ctx.default_map or {}), parameter.name: [value]}
        return super().parse_args(ctx, args)


def option(panel: str, flags: str, help: str, metavar: str = "") -> Any:
    """An option that `SPECDEC_` plus its first flag can also set."""
    names = flags.split()
    variable = "SPECDEC_" + names[0].split("/")[0].removeprefix("--").replace("-", "_").upper()
    return typer.Option(
        *names,
        help=help,
        metavar=metavar,
        envvar=variable,
        show_envvar=False,
        show_default=False,
        rich_help_panel=panel,
    )


_model = functools.partial(option, "Models")
_placement = functools.partial(option, "Placement")
_speculation = functools.partial(option, "Speculation")
_sampling = functools.partial(option, "Sampling")
_output = functools.partial(option, "Output")
_measure = functools.partial(option, "What to measure")

Offline = Annotated[bool | None, _model("--offline", "Use only what is on disk.")]
Draft = Annotated[
    str | None, _model("--draft", "A draft model, lookup, or none for plain decoding.", "MODEL")
]


@dataclass
class ModelOptions:
    profile: Annotated[
        str | None, _model("--profile", "A profile's name or file. Default: smollm2.", "NAME")
    ] = None
    target: Annotated[
        str | None,
        _model("--target -m", "file.gguf, owner/repo:QUANT or folder:QUANT.", "MODEL"),
    ] = None
    lookup: Annotated[
        bool | None, _speculation("--lookup/--no-lookup", "Also guess from the text so far.")
    ] = None
    bit_exact: Annotated[
        bool | None,
        _speculation("--bit-exact/--no-bit-exact", "Keep to kernels that agree at every width."),
    ] = None
    kernels: Annotated[
        str | None,
        _placement("--kernels", "auto (default), native, or llama.cpp's, such as flash.", "NAME"),
    ] = None
    offline: Offline = None
    ctx: Annotated[
        int | None, _placement("--ctx -c", "Context size. Default: prompt plus answer.", "N")
    ] = None
    threads: Annotated[
        int | None, _placement("--threads -t", "Default: the cores that may be used.", "N")
    ] = None
    device: Annotated[
        str | None, _placement("--device", "auto (default), cpu, cuda, metal, ...", "NAME")
    ] = None
    gpu_layers: Annotated[
        int | None, _placement("--gpu-layers", "Target layers to offload. Default: all.", "N")
    ] = None
    draft_gpu_layers: Annotated[
        int | None, _placement("--draft-gpu-layers", "The same for the draft.", "N")
    ] = None
    rpc: Annotated[
        str | None, _placement("--rpc", "Spread the target over RPC servers.", "HOST:PORT,...")
    ] = None
    mmap: Annotated[
        bool | None, _placement("--mmap/--no-mmap", "Map the model files, or copy them to memory.")
    ] = None


@dataclass
class DraftOptions:
    draft: Draft = None
    draft_tokens: Annotated[
        str | None, _speculation("--draft-tokens -k", "Guesses per round. Default: auto.", "N")
    ] = None
    accept: Annotated[
        str | None,
        _speculation("--accept", "exact (default), rejection, or threshold (lossy).", "RULE"),
    ] = None


@dataclass
class CacheOptions:
    cache: Annotated[
        bool | None, option("Prompt", "--cache/--no-cache", "Keep what was read on disk.")
    ] = None
    cache_size: Annotated[
        float | None, option("Prompt", "--cache-size", "The most to keep. Default: 4.", "GB")
    ] = None


@dataclass
class SamplingOptions:
    temperature: Annotated[
        float | None, _sampling("--temperature --temp", "Default: 0, which is greedy.", "X")
    ] = None
    top_k: Annotated[int | None, _sampling("--top-k", "Keep the N likeliest tokens.", "N")] = None
    top_p: Annotated[float | None, _sampling("--top-p", "Keep this much probability.", "X")] = None
    min_p: Annotated[
        float | None, _sampling("--min-p", "Drop tokens under X times the likeliest.", "X")
    ] = None
    repeat_penalty: Annotated[
        float | None, _sampling("--repeat-penalty", "On the last 64 tokens. Default: 1.", "X")
    ] = None
    seed: Annotated[
        int | None, _sampling("--seed", "Default: drawn and reported; 0 in bench.", "N")
    ] = None
    threshold: Annotated[
        float | None, _speculation("--threshold", "For --accept threshold. Default: 0.3.", "X")
    ] = None
    system: Annotated[str | None, option("Prompt", "--system -s", "System text.", "TEXT")] = None
    raw: Annotated[bool | None, option("Prompt", "--raw/--no-raw", "Skip the chat template.")] = (
        None
    )
    template_vars: Annotated[
        list[str] | None,
        option("Prompt", "--template-var", "Such as enable_thinking=false.", "NAME=VALUE"),
    ] = None


@dataclass
class MeasureOptions:
    prompts: Annotated[
        Path | None, _measure("--prompts", "JSONL, YAML or text. Default: built in.", "FILE")
    ] = None
    limit: Annotated[int | None, _measure("--limit", "Use only N of the prompts.", "N")] = None
    max_tokens: Annotated[
        int | None, _measure("--max-tokens -n", "Tokens for each answer.", "N")
    ] = None

    def __post_init__(self) -> None:
        check_count("--limit", self.limit)


@dataclass
class OutputOptions:
    json: Annotated[bool, _output("--json", "Print one JSON object on stdout.")] = False
    quiet: Annotated[bool, _output("--quiet -q", "No progress, and no summary.")] = False
    verbose: Annotated[bool, _output("--verbose -v", "Show llama.cpp's log and tracebacks.")] = (
        False
    )


def check_count(flag: str, value: int | None) -> None:
    if value is not None and value < 1:
        raise BadInput(f"{flag} should be 1 or more, not {value}.")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Show typer each dataclass parameter as its fields, so that commands can share groups."""
    parameters = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(function)
    def run(**values: Any) -> None:
        if values.get("verbose"):
            be_verbose()
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        function(**values)

    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in parameters
        for parameter in fields.get(name, {name: parameters[name]}).values()
    ]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def settings_from(
    *groups: Any, defaults: Mapping[str, object] | None = None, **flags: object
) -> "Settings":
    """Flags and variables first, then the profile, then `defaults`. None means not given."""
    from specdec_cli.config._profiles import DEFAULT_PROFILE, load_profile
    from specdec_cli.config._settings import LOOKUP, Settings, first_problem

    values: dict[str, Any] = {
        name: value for group in groups for name, value in vars(group).items()
    }
    values |= flags
    given: dict[str, Any] = {
        name: value
        for name, value in values.items()
        if name in Settings.model_fields and value is not None and value != []
    }
    variables = _template_variables(given.pop("template_vars", []))
    if problem := first_problem(given):
        name, fault = problem
        flag = f"--{name.replace('_', '-')}{_SHORT_FLAGS.get(name, '')}"
        raise BadInput(f"{flag} {fault}, not {given[name]!r}.")
    if str(given.get("draft")).isdecimal():
        raise BadInput(f"--draft takes a model. For the number of guesses: -k {given['draft']}.")

    chosen = values.get("profile") or (None if "target" in given else DEFAULT_PROFILE)
    profile = load_profile(chosen).values if chosen else {}
    merged = {**(defaults or {}), **profile, **given}
    if "target" not in merged:
        raise BadInput(f"The profile {chosen} has no target. Add one, or give --target.")
    settings = Settings.model_validate(merged)
    if settings.draft == (LOOKUP,) and given.get("lookup") is False and "draft" in given:
        raise BadInput("--draft lookup and --no-lookup leave nothing to guess with: drop one.")
    return settings.changed(template_vars=settings.template_vars | variables)


def _template_variables(assignments: list[str]) -> dict[str, object]:
    variables: dict[str, object] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or not name.isidentifier():
            raise BadInput(f"--template-var takes NAME=VALUE, not {assignment!r}.")
        try:
            variables[name] = json.loads(text.lower() if text in ("True", "False") else text)
        except (ValueError, RecursionError):
            variables[name] = text
    return variables
