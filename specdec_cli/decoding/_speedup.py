"""Estimates an answer's speed-up over plain decoding, without running plain decoding."""

from collections.abc import Iterable

import numpy as np

from specdec_cli.decoding._costs import CostCurve, Costs
from specdec_cli.decoding._records import Round

# The weight of the calibrated slope: (a call's noise / the slope's error) squared.
_PRIOR_WEIGHT = (0.1 / 0.3) ** 2
_STALL = 0.3  # In log seconds. Beyond this, a call says no more about the curve's shape.


def estimated_speedup(costs: Costs, rounds: Iterable[Round]) -> float | None:
    """Return plain decoding's time for these tokens over the rounds' own, if any were decoded.

    The seconds all come from the answer's own calls, so a machine that has changed speed since
    calibration gives the same ratio. `costs` only say what share of a call one token would take.
    """
    curve = CostCurve(costs)
    calls: list[tuple[float, float, float]] = []  # Measured, calibrated, and one token's.
    plain = spent = verifying = replay = 0.0
    tokens: list[int] = []
    for each in rounds:
        if each.index == 0:
            continue
        single = curve.seconds(1, each.position)
        plain += len(each.tokens) * single
        spent += each.draft_seconds + each.verify_seconds
        verifying += each.verify_seconds
        tokens.append(len(each.tokens))
        # The last round leaves out the guesses after the end, so its batch size is unknown.
        if each.verify_seconds > 0 and (each.finish_reason in (None, "length") or not calls):
            calibrated = curve.seconds(len(each.guesses) + 1, each.position) + replay
            calls.append((each.verify_seconds, calibrated, single))
        missed = each.accepted < len(each.guesses)
        replay = curve.replay_seconds(len(each.tokens), each.position) if missed else 0.0
    if not calls:
        return None
    measured, expected, singles = np.array(calls).T
    # Arithmetic and memory slow down apart, so large batches may have drifted more than small.
    size, drift = np.log(expected / singles), np.log(measured / expected)
    spread = size - size.mean()
    surprise = (drift - np.median(drift)).clip(-_STALL, _STALL)
    steepening = spread @ surprise / (spread @ spread + _PRIOR_WEIGHT)
    level = measured.sum() / (expected * np.exp(steepening * size)).sum()
    # Whatever a noisy calibration says, one token costs no more than the average call did.
    return float(min(level * plain, verifying * np.mean(tokens)) / spent)
