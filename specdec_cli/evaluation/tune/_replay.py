"""Stands in for the target by replaying its recorded output, at its calibrated cost.

Exact output does not depend on the drafter, so one recording serves every candidate.
"""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from specdec_cli.decoding._costs import CostCurve, Costs
from specdec_cli.decoding._sampling import Logits


class ReplayedTarget:
    def __init__(self, text: Sequence[int], vocabulary: int, costs: Costs) -> None:
        """`text` is the prompt and its answer."""
        self._text = text
        self._vocabulary = vocabulary
        self._curve = CostCurve(costs)
        self._simulated = 0.0

    def clock(self) -> float:
        """Real time, which the draft uses up, plus the time that the target would have taken."""
        return time.perf_counter() + self._simulated

    def start(self, prompt: Sequence[int]) -> tuple[Logits, float]:
        return self._row(len(prompt)), self._curve.prefill_seconds(len(prompt))

    def score(self, tokens: Sequence[int], guesses: Sequence[int], count: int) -> Iterator[Logits]:
        self._simulated += self._curve.seconds(count, len(tokens))
        end = len(tokens) + len(guesses) + 1
        return map(self._row, range(end - count, end))

    def _row(self, position: int) -> Logits:
        row = np.full(self._vocabulary, -np.inf, np.float32)
        row[self._text[position]] = 0
        return row
