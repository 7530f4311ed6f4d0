"""Speed-ups as ratios of total speeds, with paired 95% intervals.

The interval is a t interval on the logarithm of the ratio, by the delta method.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
# An interval that holds 1 and stays this close to it shows a tie, and is not merely noisy.
TIE_MARGIN = 0.05

Verdict = Literal["faster", "slower", "same", "unclear"]
Floats = NDArray[np.float64]


class Pair(NamedTuple):
    """One prompt decoded by an arm and by its reference, next to each other in time."""

    prompt: Hashable  # Pairs with the same value are runs of one prompt.
    tokens: int
    seconds: float
    reference_tokens: int
    reference_seconds: float


@dataclass(frozen=True)
class Speedup:
    """A ratio and its interval. The bounds are None if there was only a single pair."""

    ratio: float
    low: float | None = None
    high: float | None = None

    @property
    def verdict(self) -> Verdict:
        if self.low is None or self.high is None:
            return "unclear"
        if self.low > 1:
            return "faster"
        if self.high < 1:
            return "slower"
        return "same" if self.low >= 1 - TIE_MARGIN and self.high <= 1 + TIE_MARGIN else "unclear"


class _Noise(NamedTuple):
    variance: float
    degrees_of_freedom: float


def paired_speedup(pairs: Sequence[Pair]) -> Speedup | None:
    """The arm's total tokens over total seconds, relative to the reference's.

    Where every prompt ran at least twice, the noise is what differs between its runs. Otherwise
    it is what differs between prompts, which holds their real differences too and so is larger.
    None if either side decoded nothing.
    """
    prompts = _shares_by_prompt(pairs)
    if not prompts:
        return None
    tokens, seconds, reference_tokens, reference_seconds = _amounts(pairs).sum(axis=0)
    ratio = float(tokens / seconds / (reference_tokens / reference_seconds))
    return _with_interval(ratio, _noise_between_runs(prompts) or _noise_between_prompts(prompts))


def speedup_change(ratio: float, new: Sequence[Pair], old: Sequence[Pair]) -> Speedup:
    """The interval for `ratio`, a new speed-up over an old one on the same prompts."""
    now, before = _shares_by_prompt(new), _shares_by_prompt(old)
    first, second = _noise_between_runs(now), _noise_between_runs(before)
    if first and second:
        return _with_interval(ratio, _summed([first, second], [first.variance, second.variance]))
    # Comparing each prompt with itself removes the differences between prompts.
    shared = [prompt for prompt in now if prompt in before]
    if len(shared) < 2:
        return Speedup(ratio)
    newer = np.array([now[prompt].sum(axis=0) for prompt in shared])
    older = np.array([before[prompt].sum(axis=0) for prompt in shared])
    return _with_interval(ratio, _scatter(_pulls(newer) - _pulls(older), _weights(newer)))


def t_quantile(degrees_of_freedom: float) -> float:
    """How many standard errors either way hold `CONFIDENCE` of Student's t distribution."""
    degrees = min(degrees_of_freedom, 1000.0)
    # With t = sqrt(degrees) * tan(angle), the density is cos(angle) ** (degrees - 1).
    edges = np.linspace(0, math.pi / 2, 4097)
    mass = (np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees - 1)).cumsum()
    return math.sqrt(degrees) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, edges[1:]))


def _amounts(pairs: Sequence[Pair]) -> Floats:
    return np.array([pair[1:] for pair in pairs], dtype=np.float64).reshape(-1, 4)


def _shares_by_prompt(pairs: Sequence[Pair]) -> dict[Hashable, Floats]:
    """For each prompt, a row a run: its share of each of the four totals."""
    amounts = _amounts(pairs)
    totals = amounts.sum(axis=0)
    if not (totals > 0).all():
        return {}
    rows = defaultdict(list)
    for pair, shares in zip(pairs, amounts / totals, strict=True):
        if pair.seconds or pair.reference_seconds:
            rows[pair.prompt].append(shares)
    return {prompt: np.array(runs) for prompt, runs in rows.items()}


def _pulls(shares: Floats) -> Floats:
    """How far each row moves the logarithm of the ratio."""
    return shares[:, 0] - shares[:, 1] - shares[:, 2] + shares[:, 3]


def _weights(shares: Floats) -> Floats:
    return (shares[:, 1] + shares[:, 3]) / 2


def _noise_between_runs(prompts: dict[Hashable, Floats]) -> _Noise | None:
    if not prompts or any(len(runs) < 2 for runs in prompts.values()):
        return None
    noises = [_scatter(_pulls(runs), np.ones(len(runs))) for runs in prompts.values()]
    # Expected sizes, since variances taken from two or three runs are too rough to weigh by.
    return _summed(noises, [float((_weights(runs) ** 2).sum()) for runs in prompts.values()])


def _noise_between_prompts(prompts: dict[Hashable, Floats]) -> _Noise | None:
    if len(prompts) < 2:
        return None
    totals = np.array([runs.sum(axis=0) for runs in prompts.values()])
    return _scatter(_pulls(totals), _weights(totals))


def _scatter(pulls: Floats, weights: Floats) -> _Noise:
    """The variance of the sum of `pulls`, allowing for heavy rows that drag the mean along."""
    shares = weights / weights.sum()
    residuals = pulls - shares * pulls.sum()
    variance = (residuals**2 / np.maximum(1 - shares, 1e-9)).sum()
    effective_rows = 1 / (shares**2).sum()
    return _Noise(float(variance), max(float(effective_rows) - 1, 1.0))


def _summed(noises: list[_Noise], sizes: list[float]) -> _Noise:
    """Independent noises, with Satterthwaite's degrees of freedom."""
    spread = sum(
        size**2 / noise.degrees_of_freedom for noise, size in zip(noises, sizes, strict=True)
    )
    degrees = sum(sizes) ** 2 / spread if spread else 1.0
    return _Noise(sum(noise.variance for noise in noises), degrees)


def _with_interval(ratio: float, noise: _Noise | None) -> Speedup:
    if noise is None:
        return Speedup(ratio)
    reach = t_quantile(noise.degrees_of_freedom) * math.sqrt(noise.variance)
    factor = math.exp(min(reach, 20.0))
    return Speedup(ratio, ratio / factor, ratio * factor)
