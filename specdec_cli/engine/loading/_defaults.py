"""The draft and the sampling for a run whose settings leave them open."""

from collections.abc import Mapping
from typing import Any

from specdec_cli._reporter import Reporter
from specdec_cli.config._settings import Settings, first_problem
from specdec_cli.engine.loading._files import ModelFiles

_PREFIX = "general.sampling."
_SETTINGS = {
    "temp": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "penalty_repeat": "repeat_penalty",
}
_MISSING_SAMPLERS = ("mirostat", "xtc_probability")


def with_model_defaults(settings: Settings, files: ModelFiles) -> Settings:
    changes: dict[str, Any] = {}
    if settings.sampling == "model":
        suggested = recommended_sampling(files.target.metadata, files.reporter)
        changes = {name: suggested[name] for name in suggested.keys() - settings.model_fields_set}
    if (draft := files.draft_for(settings)) != settings.draft:
        changes["draft"] = draft
    return settings.changed(**changes)


def recommended_sampling(metadata: Mapping[str, Any], reporter: Reporter) -> dict[str, Any]:
    found = {}
    unusable = [key for key in _MISSING_SAMPLERS if metadata.get(_PREFIX + key)]
    for key, name in _SETTINGS.items():
        if (value := metadata.get(_PREFIX + key)) is None:
            continue
        if isinstance(value, float):
            value = float(f"{value:.6g}")  # Stored in 32 bits, 0.6 must still be `--temp 0.6`.
        elif name == "top_k" and isinstance(value, int):
            value = max(value, 0)  # llama.cpp also writes "off" as -1.
        if first_problem({name: value}):
            unusable.append(key)
        else:
            found[name] = value
    if unusable:
        reporter.notice(
            f"Of the sampling that the model recommends, {', '.join(unusable)} cannot be used."
        )
    # A publisher leaves the temperature out where it is 1.
    return ({"temperature": 1.0} if found.keys() - {"repeat_penalty"} else {}) | found
