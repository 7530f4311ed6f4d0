"""An earlier benchmark's JSON, and whether a new one can be compared with it.

Only the keys that the comparison needs are read, so that old files keep opening.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from specdec_cli._errors import BadInput
from specdec_cli._json import SCHEMA
from specdec_cli._textfiles import read_text
from specdec_cli.config._settings import Request
from specdec_cli.evaluation.bench._arms import PLAIN_ARM
from specdec_cli.evaluation.bench._environment import PLACEMENT_SETTINGS, WORKLOAD_SETTINGS
from specdec_cli.evaluation.bench._report import Sample
from specdec_cli.evaluation.bench._statistics import Pair

MAX_BASELINE_BYTES = 64 * 2**20
_HARDWARE = ("processor", "system", "device", "threads")
_RENEW = "Make a new one with `specdec bench --export FILE.json`."


class _Version(BaseModel):
    number: int = Field(alias="schema")


class _Model(BaseModel):
    name: str
    quant: str | None = None
    fingerprint: str

    def __str__(self) -> str:
        return f"{self.name} ({self.quant}, fingerprint {self.fingerprint[:12]})"


class _Prompts(BaseModel):
    source: str
    fingerprints: list[str]


class _Environment(BaseModel, extra="allow"):
    target: _Model
    drafts: list[_Model]
    prompts: _Prompts
    settings: dict[str, Any]


class _Sample(BaseModel):
    prompt: int
    turn: int
    decoded_tokens: Annotated[int, Field(ge=0, lt=2**31)]
    decode_seconds: Annotated[float, Field(ge=0, lt=1e9)]


class _Arm(BaseModel):
    name: str
    speedup: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None
    samples: list[_Sample]


class _Contents(BaseModel):
    partial: bool = False
    environment: _Environment
    arms: list[_Arm]


@dataclass(frozen=True)
class Baseline:
    path: Path
    contents: _Contents

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        text = read_text(path, limit=MAX_BASELINE_BYTES, what="baseline")
        try:
            schema = _Version.model_validate_json(text).number
            if schema != SCHEMA:
                raise BadInput(
                    f"The baseline {path} has schema {schema}, and this specdec reads {SCHEMA}. "
                    f"Upgrade specdec, or replace the baseline. {_RENEW}"
                )
            contents = _Contents.model_validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise BadInput(
                f"The baseline {path} is not the JSON of `specdec bench`: "
                f"{place + ': ' if place else ''}{problem['msg']}.\n{_RENEW}"
            ) from error
        baseline = cls(path, contents)
        if contents.partial:
            raise baseline._refusal("it was interrupted before all prompts were measured")
        plain = baseline.arm(PLAIN_ARM)
        if any(len(arm.samples) != len(plain.samples) for arm in contents.arms):
            raise baseline._refusal("its arms hold different numbers of samples")
        if len(plain.samples) < 2:
            raise baseline._refusal("one measurement does not show its noise; use --runs 3")
        return baseline

    def arm(self, name: str) -> _Arm:
        for arm in self.contents.arms:
            if arm.name == name:
                return arm
        names = ", ".join(f"`{arm.name}`" for arm in self.contents.arms) or "none"
        raise self._refusal(f"it has no arm `{name}`; its arms are {names}")

    def pairs(self, name: str) -> list[Pair]:
        return pairs_of(self.arm(name).samples, self.arm(PLAIN_ARM).samples)

    def check_prompts(self, workload: Mapping[str, Any]) -> None:
        new = _Prompts.model_validate(workload["prompts"])
        if differences := _prompt_differences(self.contents.environment.prompts, new):
            raise self._refusal("; ".join(differences))

    def check_settings(self, workload: Mapping[str, Any]) -> None:
        old = self.contents.environment.settings
        if differences := _setting_differences(old, workload["settings"]):
            raise self._refusal("; ".join(differences))

    def check_models(self, environment: Mapping[str, Any], arms: Sequence[str]) -> None:
        """Refuse other models, and arms that it does not hold."""
        new = _Environment.model_validate(environment)
        if differences := _model_differences(self.contents.environment, new):
            raise self._refusal("; ".join(differences))
        for name in arms:
            if self.arm(name).speedup is None:
                raise self._refusal(f"its arm `{name}` has no speed-up")

    def warnings(self, environment: Mapping[str, Any]) -> list[str]:
        """Return a warning for each other difference. A gate may be meant to test an upgrade."""
        old = _conditions(self.contents.environment.model_dump())
        warnings = []
        for kind, facts in _conditions(environment).items():
            differences = [
                f"{name} {old[kind][name]} there and {value} here"
                for name, value in facts.items()
                if old[kind].get(name, value) != value
            ]
            if differences:
                warnings.append(
                    f"The baseline {self.path} comes from other {kind} ({'; '.join(differences)}). "
                    "Speed-ups depend on that, so it may show a regression or hide one."
                )
        return warnings

    def _refusal(self, reason: str) -> BadInput:
        return BadInput(f"Cannot compare with the baseline {self.path}: {reason}.\n{_RENEW}")


def pairs_of(
    samples: Sequence[Sample | _Sample], references: Sequence[Sample | _Sample]
) -> list[Pair]:
    return [
        Pair(
            (sample.prompt, sample.turn),
            sample.decoded_tokens,
            sample.decode_seconds,
            reference.decoded_tokens,
            reference.decode_seconds,
        )
        for sample, reference in zip(samples, references, strict=True)
    ]


def _conditions(environment: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    def among(facts: object, names: Sequence[str]) -> dict[str, Any]:
        return {name: facts[name] for name in names if isinstance(facts, Mapping) and name in facts}

    kernels = among(environment, ["kernels", "widths", "striped"])
    return {
        "hardware": among(environment, _HARDWARE),
        "kernels": kernels | among(environment.get("build"), ["features"]),
        "versions": among(environment.get("versions"), ["specdec", "llama-cpp-python"]),
        "settings": among(environment["settings"], PLACEMENT_SETTINGS),
    }


def _model_differences(old: _Environment, new: _Environment) -> list[str]:
    differences = []
    if old.target.fingerprint != new.target.fingerprint:
        differences.append(f"its target was {old.target}, not {new.target}")
    known = {draft.fingerprint for draft in old.drafts}
    before = " and ".join(map(str, old.drafts)) or "no model"
    for draft in new.drafts:
        if draft.fingerprint not in known:
            differences.append(f"its draft was {before}, not {draft}")
    return differences


def _prompt_differences(old: _Prompts, new: _Prompts) -> list[str]:
    if len(old.fingerprints) != len(new.fingerprints):
        return [
            f"it had {len(old.fingerprints)} prompts from {old.source}, "
            f"not {len(new.fingerprints)} from {new.source}"
        ]
    for number, fingerprint in enumerate(old.fingerprints, start=1):
        if fingerprint != new.fingerprints[number - 1]:
            return [f"its prompt {number} from {old.source} is not that from {new.source}"]
    return []


def _setting_differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    old = Request().model_dump(mode="json") | dict(old)  # An older file lacks the newer settings.
    ignored = {"seed"} if new["temperature"] == 0 else set()
    if "off" not in (old["reasoning"], new["reasoning"]):
        ignored.add("reasoning")  # Hidden thoughts are the same tokens.
    return [
        f"its {key} was {old[key]!r:.60}, not {new[key]!r:.60}"
        for key in WORKLOAD_SETTINGS
        if key not in ignored and old[key] != new[key]
    ]
