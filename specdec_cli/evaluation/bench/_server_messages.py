"""What is sent to llama-server and to `specdec serve`, and what is read of their replies."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from specdec_cli.config._settings import Settings
from specdec_cli.decoding._sampling import PENALTY_WINDOW
from specdec_cli.decoding._statistics import Counts, Statistics

_RANDOM_SEED = 2**32 - 1  # The seed that llama.cpp takes to mean "draw one".
_SAMPLING = {"temperature", "top_k", "top_p", "min_p", "stop", "logit_bias"}
_PENALTIES = {"repeat_penalty", "presence_penalty", "frequency_penalty"}

_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Properties(BaseModel):
    context: int = Field(validation_alias=AliasPath("default_generation_settings", "n_ctx"))
    file: str = Field("", validation_alias="model_path")
    build_info: str = ""
    role: str = ""


class _Listed(BaseModel):
    id: str
    status: str = Field("", validation_alias=AliasPath("status", "value"))


class RouterModels(BaseModel):
    data: list[_Listed]


class _Timings(BaseModel):
    prompt_ms: _Amount
    predicted_ms: _Amount  # From the first token to the last, like `Statistics.decode_seconds`.
    draft_n: int = 0
    draft_n_accepted: int = 0


class Completion(BaseModel):
    content: str = Field(validation_alias=AliasChoices("content", AliasPath("choices", 0, "text")))
    tokens: list[int] = Field(min_length=1)
    timings: _Timings

    def stats(self) -> Statistics:
        timings = self.timings
        return Statistics(
            tokens=self.tokens,
            pieces=[self.content],
            total=Counts(timings.draft_n, timings.draft_n_accepted),
            prefill_seconds=timings.prompt_ms / 1000,
            decode_seconds=timings.predicted_ms / 1000 if len(self.tokens) > 1 else 0.0,
        )


def for_specdec(prompt: Sequence[int], settings: Settings) -> dict[str, object]:
    return _shared(prompt, settings) | {"max_tokens": settings.max_tokens, "seed": settings.seed}


def for_llama_server(prompt: Sequence[int], settings: Settings) -> dict[str, object]:
    greedy = settings.temperature == 0
    # Our order of steps. For a greedy pick, top-k 1 spares the server a needless softmax.
    steps = ["top_k"] if greedy else ["temperature", "top_k", "top_p", "min_p"]
    return _shared(prompt, settings) | {
        "n_predict": settings.max_tokens,
        "ignore_eos": False,
        "seed": (settings.seed or 0) % _RANDOM_SEED,
        "samplers": ["penalties", *steps],
        "top_k": 1 if greedy else settings.top_k,
        "repeat_last_n": PENALTY_WINDOW,
        "dynatemp_range": 0,
        "mirostat": 0,
    }


def _shared(prompt: Sequence[int], settings: Settings) -> dict[str, object]:
    """Every sampling setting is spelled out, since a server's own defaults filter and warm."""
    return {
        "prompt": list(prompt),
        "cache_prompt": False,
        "return_tokens": True,
        "stream": False,
        **settings.model_dump(mode="json", include=_SAMPLING | _PENALTIES),
        **settings.model_dump(include={"json_schema", "grammar"}, exclude_none=True),
    }
