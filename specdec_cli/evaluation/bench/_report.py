"""The result of a benchmark. Field names are JSON keys: add to them, never rename them."""

from dataclasses import asdict, dataclass, field
from typing import Any

from specdec_cli._json import SCHEMA
from specdec_cli.evaluation.bench._arms import Kind
from specdec_cli.evaluation.bench._statistics import Pair, Speedup, Verdict, paired_speedup


@dataclass(frozen=True)
class Sample:
    """One arm's answer to one turn of one prompt in one run."""

    prompt: int
    turn: int
    run: int
    category: str
    order: int  # The arm's place in this trial, from 1.
    prompt_tokens: int
    decoded_tokens: int
    prefill_seconds: float
    decode_seconds: float
    rounds: int | None
    drafted: int
    accepted: int
    first_difference: int | None  # The first token, from 1, that plain decoding did not give.


@dataclass(frozen=True)
class Comparison:
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    verdict: Verdict

    @staticmethod
    def of(pairs: list[Pair]) -> "Comparison":
        return Comparison.from_speedup(paired_speedup(pairs))

    @staticmethod
    def from_speedup(found: Speedup | None) -> "Comparison":
        if found is None:
            return Comparison(None, None, None, "unclear")
        return Comparison(found.ratio, found.low, found.high, found.verdict)

    @property
    def text(self) -> str:
        if self.speedup is None:
            return "not measured"
        if self.speedup_low is None:
            return f"{self.speedup:.2f}x (no interval)"
        return f"{self.speedup:.2f}x ({self.speedup_low:.2f} to {self.speedup_high:.2f})"


@dataclass(frozen=True)
class Versus(Comparison):
    """A speed-up over something other than our own plain decoding."""

    categories: dict[str, Comparison]


@dataclass(frozen=True)
class Figures(Comparison):
    """An arm's totals over some prompts, and its speed-up over plain decoding on them."""

    tokens_per_second: float | None
    decoded_tokens: int
    decode_seconds: float
    first_token_seconds: float | None  # Like the next, a mean over answers.
    end_to_end_seconds: float | None
    drafted: int
    accepted: int
    rejected: int
    acceptance_rate: float | None
    tokens_per_round: float | None
    answers: int
    identical_answers: int
    identical: bool


@dataclass(frozen=True)
class Acceptance:
    drafted: int
    accepted: int
    acceptance_rate: float


@dataclass(frozen=True)
class TimeSpent:
    """The parts of `decode_seconds`."""

    draft_seconds: float
    verify_seconds: float
    other_seconds: float


@dataclass(frozen=True)
class QualityCost:
    kept_by_threshold: int
    share_of_tokens: float
    logprob_given_up_per_token: float


@dataclass(frozen=True)
class ArmResult(Figures):
    name: str
    kind: Kind
    flags: str | None  # What selects this arm in `specdec generate`.
    lossless: bool
    bit_exact: bool | None
    must_be_identical: bool
    categories: dict[str, Figures]
    positions: dict[int, Acceptance]
    sources: dict[str, Acceptance]
    time: TimeSpent | None
    quality_cost: QualityCost | None
    versus: dict[str, Versus]
    versus_no_bit_exact: Versus | None
    samples: list[Sample]

    @property
    def label(self) -> str:
        return self.name if self.lossless else f"{self.name} (lossy)"


@dataclass(frozen=True)
class GateResult:
    gate: str
    arm: str
    passed: bool
    message: str
    conclusive: bool = True  # False if it passed, but the noise could have hidden a failure.


@dataclass(frozen=True)
class Lead(Comparison):
    """The speed of the best arm over that of the next best."""

    best: str
    runner_up: str


@dataclass(frozen=True)
class ParallelRun:
    tokens: int
    wall_seconds: float


@dataclass(frozen=True)
class ParallelResult(Comparison):
    """What several clients got, and its speed-up over serving them one at a time."""

    arm: str
    clients: int
    at_once: int | None  # How many answers were written at once. None for a server.
    tokens_per_second: float  # All tokens, over the whole wall time.
    first_token_seconds: float  # The median, from the request.
    answers: int
    identical_answers: int  # To the same arm's answer to that prompt alone.
    identical: bool
    versus: dict[str, Comparison]
    runs: list[ParallelRun]

    @property
    def label(self) -> str:
        how = f"{self.at_once} at once" if self.at_once else f"{self.clients} clients"
        return f"{self.arm}, {how}"


@dataclass(frozen=True)
class Report:
    partial: bool
    recommendation: str
    warnings: list[str]
    gates: list[GateResult]
    environment: dict[str, Any]
    peak_memory_bytes: int | None
    verify_seconds_by_width: dict[int, float]
    arms: list[ArmResult]
    lead: Lead | None
    parallel: list[ParallelResult] = field(default_factory=list)

    @property
    def failures(self) -> list[GateResult]:
        return [gate for gate in self.gates if not gate.passed]

    def as_json(self) -> dict[str, Any]:
        data = asdict(self)
        data["arms"] = [{"name": arm["name"], **arm} for arm in data["arms"]]
        return {"schema": SCHEMA, **data}


def contenders(arms: list[ArmResult]) -> list[ArmResult]:
    """The speculative arms, or without any, the second run of plain decoding."""
    speculative = [arm for arm in arms if arm.kind == "speculative"]
    return speculative or [arm for arm in arms if arm.kind == "control"]
