"""The checks that decide a benchmark's exit status. They judge only specdec's own arms."""

import math
from dataclasses import dataclass

from specdec_cli._errors import BadInput
from specdec_cli.evaluation.bench._baseline import Baseline, pairs_of
from specdec_cli.evaluation.bench._report import ArmResult, GateResult, ParallelResult, contenders
from specdec_cli.evaluation.bench._statistics import Speedup, speedup_change

DEFAULT_MAX_REGRESSION = 5.0
_UNMEASURED = "has no speed-up, since no answer went beyond its first token"


@dataclass(frozen=True)
class Gates:
    min_speedup: float | None = None
    baseline: Baseline | None = None
    max_regression: float | None = None  # Percent.

    def __post_init__(self) -> None:
        if self.min_speedup is not None and not 0 < self.min_speedup < math.inf:
            raise BadInput("--min-speedup should be a ratio above 0, such as 1.2.")
        if self.max_regression is not None and not 0 <= self.max_regression < 100:
            raise BadInput("--max-regression should be a percentage from 0 to below 100.")
        if self.max_regression is not None and self.baseline is None:
            raise BadInput(
                "--max-regression needs --baseline OLD.json, as written by --export OLD.json."
            )

    def judge(self, arms: list[ArmResult], parallel: list[ParallelResult]) -> list[GateResult]:
        """The first of `arms` is plain decoding."""
        results = [_identical(arm) for arm in arms[1:] if arm.must_be_identical]
        exact = {arm.name for arm in arms if arm.must_be_identical}
        results += [_same_as_alone(each) for each in parallel if each.arm in exact]
        allowed = DEFAULT_MAX_REGRESSION if self.max_regression is None else self.max_regression
        for arm in contenders(arms):
            if self.min_speedup is not None:
                results.append(_fast_enough(arm, self.min_speedup))
            if self.baseline is not None:
                results.append(_no_regression(arm, arms[0], self.baseline, allowed))
        return results


def _identical(arm: ArmResult) -> GateResult:
    first = next((sample for sample in arm.samples if sample.first_difference), None)
    if first is None:
        idle = ", but drafted nothing" if arm.kind == "speculative" and not arm.drafted else ""
        message = f"gave the same tokens as plain decoding{idle}"
        return GateResult("identical", arm.name, True, message)
    remedy = (
        "run `specdec verify` on these models"
        if arm.bit_exact
        else "no bit-exact kernels were found here, and --no-bit-exact accepts that"
    )
    message = (
        f"differs from plain decoding in {arm.answers - arm.identical_answers} of {arm.answers} "
        f"answers, first at token {first.first_difference} of prompt {first.prompt} "
        f"({first.category}); {remedy}"
    )
    return GateResult("identical", arm.name, False, message)


def _same_as_alone(result: ParallelResult) -> GateResult:
    message = "gave each client the tokens that it gets alone"
    if not result.identical:
        message = (
            f"gave other tokens than alone in {result.answers - result.identical_answers} of "
            f"{result.answers} answers; run `specdec verify` on these models"
        )
    return GateResult("identical", result.label, result.identical, message)


def _fast_enough(arm: ArmResult, least: float) -> GateResult:
    if arm.speedup is None:
        return GateResult("min-speedup", arm.name, False, _UNMEASURED)
    passed = arm.speedup >= least
    margin = "meets" if passed else f"is {least - arm.speedup:.3f} short of"
    message = f"at {arm.text} {margin} the required {least:g}x"
    if passed and (arm.speedup_low or 0) < least:
        message += "; the noise leaves room for less, so use more --runs"
        return GateResult("min-speedup", arm.name, True, message, conclusive=False)
    return GateResult("min-speedup", arm.name, passed, message)


def _no_regression(
    arm: ArmResult, plain: ArmResult, baseline: Baseline, allowed: float
) -> GateResult:
    old = baseline.arm(arm.name)
    if arm.speedup is None or old.speedup is None:
        return GateResult("max-regression", arm.name, False, _UNMEASURED)
    change = speedup_change(
        arm.speedup / old.speedup, pairs_of(arm.samples, plain.samples), baseline.pairs(arm.name)
    )
    fall = 100 * (1 - change.ratio)
    too_far = fall > allowed + 1e-9
    passed = not (too_far and change.verdict == "slower")
    message = f"went from {old.speedup:.2f}x to {arm.speedup:.2f}x, a change of {-fall:+.1f}%"
    if change.low is not None and change.high is not None:
        message += f" ({change.low - 1:+.1%} to {change.high - 1:+.1%})"
    message += f", where a fall of {allowed:g}% is allowed"
    if passed and (blindness := _blindness(change, allowed)):
        return GateResult("max-regression", arm.name, True, f"{message}; {blindness}", False)
    return GateResult("max-regression", arm.name, passed, message)


def _blindness(change: Speedup, allowed: float) -> str | None:
    """A fall fails the gate only once its whole interval is below zero."""
    smallest_seen = 100 * (1 - change.ratio / (change.high or math.inf))
    if smallest_seen <= allowed + 1e-9:
        return None
    return (
        f"the noise is too large: this run could not have seen a fall of {allowed:g}%, only one "
        f"of about {smallest_seen:.3g}% or more, so use more --runs here and for the baseline"
    )
