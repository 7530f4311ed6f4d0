"""Options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from specdec_cli._errors import BadInput
from specdec_cli.commands.shell._verbosity import be_verbose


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
    str | None,
    _model("--draft -md", "A draft model or head; or auto, lookup, mtp or none.", "MODEL"),
]


@dataclass
class ModelOptions:
    profile: Annotated[
        str | None, _model("--profile", "A profile's name or file. Default: smollm2.", "NAME")
    ] = None
    target: Annotated[
        str | None,
        _model("--target -m --model -hf", "file.gguf, owner/repo:QUANT or folder:QUANT.", "MODEL"),
    ] = None
    lookup: Annotated[
        bool | None, _speculation("--lookup/--no-lookup", "Also guess from the text so far.")
    ] = None
    bit_exact: Annotated[
        bool | None,
        _speculation("--bit-exact/--no-bit-exact", "Keep to kernels that are batch-invariant."),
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
        str | None,
        _placement("--gpu-layers -ngl", "Target layers to offload: auto (default), all or N.", "N"),
    ] = None
    draft_gpu_layers: Annotated[
        str | None, _placement("--draft-gpu-layers -ngld", "The same for the draft.", "N")
    ] = None
    cpu_moe: Annotated[
        bool | None, _placement("--cpu-moe/--no-cpu-moe", "Keep the target's experts on the CPU.")
    ] = None
    n_cpu_moe: Annotated[
        int | None, _placement("--n-cpu-moe -ncmoe", "The same for its first N layers.", "N")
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
    sampling: Annotated[
        str | None, _sampling("--sampling", "model (the GGUF's advice) or greedy.", "NAME")
    ] = None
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
    presence_penalty: Annotated[
        float | None, _sampling("--presence-penalty", "On each token that the answer has.", "X")
    ] = None
    frequency_penalty: Annotated[
        float | None, _sampling("--frequency-penalty", "The same, for each time it has it.", "X")
    ] = None
    logit_bias: Annotated[
        list[str] | None, _sampling("--logit-bias", "Add X to a token's logit.", "ID=X")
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
    reasoning_budget: Annotated[
        int | None, option("Prompt", "--reasoning-budget", "End a thought after N tokens.", "N")
    ] = None


Reasoning = Annotated[
    str | None, option("Prompt", "--reasoning", "A model's thoughts: show, hide or off.", "MODE")
]
SessionPath = Annotated[
    Path | None, option("Prompt", "--session", "Continue this conversation, and save it.", "FILE")
]
Parallel = Annotated[
    str | None, _placement("--parallel -np", "Answers written at once. Default: auto.", "N")
]
MaxTokens = Annotated[int | None, _sampling("--max-tokens -n", "Default: 1024.", "N")]
Stop = Annotated[list[str] | None, _sampling("--stop", "End before this text.", "TEXT")]


@dataclass
class ConstraintOptions:
    json_schema: Annotated[
        str | None, _sampling("--json-schema", "Answer in JSON that fits.", "FILE|JSON")
    ] = None
    grammar: Annotated[
        Path | None, _sampling("--grammar", "Fit the answer to a GBNF or Lark grammar.", "FILE")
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


Quiet = Annotated[bool, _output("--quiet -q", "No progress, and no summary.")]
Verbose = Annotated[bool, _output("--verbose -v", "Show llama.cpp's log and tracebacks.")]


@dataclass
class OutputOptions:
    json: Annotated[bool, _output("--json", "Print one JSON object on stdout.")] = False
    quiet: Quiet = False
    verbose: Verbose = False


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
