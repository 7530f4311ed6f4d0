"""Everything that a flag, a variable or a profile can set, with its default and its range."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

PLAIN = "none"
LOOKUP = "lookup"
MTP = "mtp"  # The head inside the target's own file.
AUTO = "auto"  # The best head or draft model that can be had.
DRAFT_KEYWORDS = (PLAIN, LOOKUP, MTP, AUTO)
_MOST_PARALLEL = 32
MAX_DRAFT_TOKENS = 64
MAX_LOGPROBS = 20


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _auto_if_empty(value: object) -> object:
    return "auto" if value is None else value


def _all_as_number(value: object) -> object:
    return -1 if value == "all" else value


def _split_at_commas(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _with_keywords_folded(value: object) -> object:
    return _as_list(_folded(value) if _folded(value) in DRAFT_KEYWORDS else value)


Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1, lt=2**31)]
Sources = Annotated[tuple[Text, ...], BeforeValidator(_with_keywords_folded), Field(min_length=1)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
LogitBias = dict[Annotated[int, Field(ge=0)], Annotated[float, Field(ge=-100, le=100)]]
Folded = BeforeValidator(_folded)
Layers = Annotated[
    Literal["auto"] | Annotated[int, Field(ge=-1, lt=2**31)],
    BeforeValidator(_all_as_number),
    Folded,
]
KernelName = Literal["auto", "native", "flash", "padded", "flash-unpacked", "padded-unpacked"]


class _Options(BaseModel):
    """Field names are the profile keys, and the flags with `-` for `_`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **values: object) -> Self:
        """What was never given stays so, and a model's own defaults may still fill it."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return self.model_validate(given | values)


class LoadOptions(_Options):
    """What is fixed once the models are loaded."""

    target: Sources
    offline: bool = False
    ctx: Count | None = None
    threads: Annotated[int, Field(ge=1, le=512)] | None = None
    device: Annotated[Text, Folded] = "auto"
    gpu_layers: Layers = "auto"
    draft_gpu_layers: Layers = "auto"
    cpu_moe: bool = False
    n_cpu_moe: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    rpc: Annotated[tuple[Text, ...], BeforeValidator(_split_at_commas)] = ()
    mmap: bool = True
    bit_exact: bool = True
    kernels: Annotated[KernelName, BeforeValidator(_auto_if_empty), Folded] = "auto"
    cache: bool = False
    cache_size: Annotated[float, Field(gt=0, le=1e6)] = 4.0  # In GB.
    parallel: Annotated[
        Literal["auto"] | Annotated[int, Field(ge=1, le=_MOST_PARALLEL)], Folded
    ] = "auto"


class Request(_Options):
    """How to answer one prompt. All of it may change from one answer to the next."""

    draft: Sources = (LOOKUP,)  # A draft model must be among those that were loaded.
    lookup: bool = True
    draft_tokens: Annotated[
        Literal["auto"] | Annotated[int, Field(ge=0, le=MAX_DRAFT_TOKENS)], Folded
    ] = "auto"

    temperature: Annotated[float, Field(ge=0)] = 0.0
    top_k: Annotated[int, Field(ge=0)] = 0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    min_p: Annotated[float, Field(ge=0, le=1)] = 0.0
    repeat_penalty: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    presence_penalty: Penalty = 0.0  # This and the next count only the answer's tokens.
    frequency_penalty: Penalty = 0.0
    logit_bias: LogitBias = {}  # By token id.
    # If given, each token gets its log-probability, and that many of the likeliest beside it.
    logprobs: Annotated[int, Field(ge=0, le=MAX_LOGPROBS)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**64)] | None = None
    accept: Annotated[Literal["exact", "rejection", "threshold"], Folded] = "exact"
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.3
    explain: bool = False  # Whether to work out why each wrong guess failed.

    max_tokens: Count = 1024
    stop: Annotated[tuple[Text, ...], BeforeValidator(_as_list)] = ()
    stop_scope: Literal["text", "content"] = "text"  # The server leaves thoughts and calls alone.
    system: str | None = None
    raw: bool = False
    template_vars: dict[str, Any] = {}
    reasoning: Annotated[Literal["show", "hide", "off"], Folded] = "show"
    reasoning_budget: Annotated[int, Field(ge=0, lt=2**31)] | None = None  # In tokens.
    tools: tuple[dict[str, Any], ...] = ()  # As OpenAI's API writes them, like `tool_choice`.
    tool_choice: Literal["auto", "none", "required"] | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    json_schema: dict[str, Any] | None = None
    grammar: Text | None = None  # GBNF or Lark.

    @property
    def uses_draft_model(self) -> bool:
        return self.draft not in ((PLAIN,), (LOOKUP,))

    @property
    def speculates(self) -> bool:
        has_drafter = self.uses_draft_model or (self.draft == (LOOKUP,) and self.lookup)
        return has_drafter and self.draft_tokens != 0

    @property
    def lossless(self) -> bool:
        return self.accept != "threshold" or not self.speculates


class Settings(Request, LoadOptions):
    """A profile or a command line holds both kinds."""

    # Where the sampling settings that were not given come from.
    sampling: Annotated[Literal["greedy", "model"], Folded] = "greedy"

    @property
    def request(self) -> Request:
        return Request(
            **{
                name: getattr(self, name)
                for name in self.model_fields_set & {*Request.model_fields}
            }
        )

    @classmethod
    def partial(cls, values: Mapping[str, object]) -> "Settings":
        """For values that need not name a target."""
        return cls.model_validate({"target": "unset", **values})


def first_problem(values: Mapping[str, object]) -> tuple[str, str] | None:
    """The first key of `values` that is not a valid setting, and what is wrong with it."""
    try:
        Settings.partial(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        if key == "draft_tokens":
            return key, f"should be auto, or a whole number from 0 to {MAX_DRAFT_TOKENS}"
        if key in ("gpu_layers", "draft_gpu_layers"):
            return key, "should be auto, all, or a number of layers"
        if key == "parallel":
            return key, f"should be auto, or a whole number from 1 to {_MOST_PARALLEL}"
        if key == "logit_bias":
            return key, "should give token ids a bias from -100 to 100"
        message = problem["msg"].removeprefix("Input ").partition(", unable to parse")[0]
        return key, message[0].lower() + message[1:]
    return None
