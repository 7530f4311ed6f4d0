"""A draft head as a source of proposals, with the price of the next one."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from specdec_cli.decoding._acceptance import Exact, Proposal
from specdec_cli.decoding._costs import CostCurve
from specdec_cli.decoding._pausing import Pausing, at_once
from specdec_cli.decoding._sampling import Logits

_WITHIN_A_CALL = 8  # States that a round's first call takes in at no cost worth counting.


class Head(Protocol):
    """It gets the target's hidden states behind the loop's back."""

    @property
    def guesses_per_call(self) -> int: ...

    def begin(self, tokens: Sequence[int]) -> None: ...

    def behind(self, length: int) -> int:
        """How many states it must take in before it can continue a text this long."""

    def calls_for(self, ahead: int) -> int | None:
        """The calls that `logits` needs after so many guesses. None if it cannot answer."""

    def logits(self, made: Sequence[int]) -> Logits: ...


class HeadProposer:
    scores_ahead = False

    def __init__(
        self,
        head: Head,
        curve: CostCurve,
        rule: Exact,
        *,
        target_vocabulary: int,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.guesses_per_call = head.guesses_per_call
        self._head = head
        self._curve = curve
        self._rule = rule
        self._vocabulary = target_vocabulary
        self._clock = clock
        self._length = 0
        self._warm = False  # The first call may repack weights or build a graph.

    def prefill(self, prompt: Sequence[int]) -> None:
        """A head has read a long prompt along with the target, all but its end."""

    def begin_round(self, tokens: Sequence[int]) -> None:
        self._length = len(tokens)
        self._head.begin(tokens)

    def reaches(self, length: int) -> bool:
        return self._head.calls_for(length - self._length) is not None

    def has_scored(self, made: Sequence[int]) -> bool:
        return self._head.calls_for(len(made)) == 0

    def price(self, tokens: Sequence[int]) -> tuple[float, float]:
        behind = max(self._head.behind(len(tokens)) - _WITHIN_A_CALL, 0)
        return self._curve.seconds(1, len(tokens)), self._curve.prefill_seconds(behind)

    def forget_timings(self) -> None:
        self._curve.forget()

    def propose(
        self, tokens: Sequence[int], made: Sequence[int], likely: Sequence[int]
    ) -> Pausing[Proposal]:
        calls, behind = self._head.calls_for(len(made)), self._head.behind(len(tokens))
        began = self._clock()
        row = self._head.logits(made)[: self._vocabulary]
        if calls and self._warm and behind <= _WITHIN_A_CALL + self.guesses_per_call:
            self._curve.observe(1, len(tokens), (self._clock() - began) / calls)
        self._warm = True
        if not np.isfinite(row.max()):  # An overflow in the head must not cost the answer.
            row = np.zeros_like(row)
        return at_once(self._rule.propose(row, [*tokens, *made], len(tokens)))
