"""Leaves a model's thought free, and constrains what comes before and after it.

Inside a grammar, free text up to a marker would cost a walk of the whole vocabulary per token.
"""

import bisect
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from specdec_cli.decoding._masks import Forced
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.decoding._sampling import Logits
from specdec_cli.grammar._matcher import Matcher
from specdec_cli.grammar._vocabulary import Vocabulary, overshooting


class Thought(NamedTuple):
    open: bytes  # Empty if the prompt has opened it.
    close: bytes
    barred: list[int]  # Tokens that would end it in any other way.


class AroundThought:
    """`before` allows the marker that opens a thought, or an answer without one."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        thought: Thought,
        start: int,
        before: Matcher | None,
        after: Matcher,
    ) -> None:
        self._vocabulary = vocabulary
        self._thought = thought
        self._open, self._close = thought.open, thought.close
        self._start = start
        self._before, self._after = before, after
        self._overshooting = functools.cache(
            functools.partial(overshooting, vocabulary, self._close)
        )
        # The answer as it was last seen: its tokens, its text, and the text's length at each token.
        self._tokens: list[int] = []
        self._text = bytearray()
        self._lengths = [0]

    def for_drafting(self) -> "AroundThought":
        before, after = self._before and self._before.for_drafting(), self._after.for_drafting()
        return AroundThought(self._vocabulary, self._thought, self._start, before, after)

    def mask(self, logits: Logits, history: Sequence[int]) -> Logits:
        matcher, answer = self._part(history)
        if matcher:
            return matcher.mask(logits, answer)
        barred = np.array(self._barred_from_thought())
        logits = logits.copy()
        logits[barred[barred < len(logits)]] = -np.inf
        return logits

    def admits(self, history: Sequence[int], token: int) -> bool:
        matcher, answer = self._part(history)
        return (
            matcher.admits(answer, token) if matcher else token not in self._barred_from_thought()
        )

    def is_over(self, history: Sequence[int]) -> bool:
        matcher, answer = self._part(history)
        return matcher is not None and matcher.is_over(answer)

    def forced(self, history: Sequence[int]) -> Forced | None:
        matcher, answer = self._part(history)
        return matcher.forced(answer) if matcher else None

    def _part(self, history: Sequence[int]) -> tuple[Matcher | None, list[int]]:
        """The matcher in charge, with the tokens that are its own. Inside the thought, none."""
        answer = list(history[self._start :])
        self._spell(answer)
        if not self._text.startswith(self._open):
            return self._before, answer
        found = self._text.find(self._close, len(self._open))
        if found < 0:
            return None, []
        return self._after, answer[bisect.bisect_left(self._lengths, found + len(self._close)) :]

    def _spell(self, answer: list[int]) -> None:
        shared = shared_length(answer, self._tokens)
        del self._text[self._lengths[shared] :], self._lengths[shared + 1 :]
        for token in answer[shared:]:
            self._text += self._vocabulary.spelling(token)
            self._lengths.append(len(self._text))
        self._tokens = answer

    def _barred_from_thought(self) -> list[int]:
        """What follows the thought must begin with a token of its own."""
        begun = (n for n in range(len(self._close)) if self._text.endswith(self._close[:n]))
        return [*self._thought.barred, *(token for n in begun for token in self._overshooting(n))]
