"""A limit on the tokens of a thought. When it is reached, the closing marker is forced."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from specdec_cli.decoding._masks import Constraint, Forced
from specdec_cli.decoding._row import Logits

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class ThoughtForm:
    """How a model opens and closes a thought."""

    spelling: Callable[[int], bytes]
    open: bytes  # Empty if the prompt has opened the thought.
    close: bytes
    padding_tokens: Tokens  # What the model writes before `close`.
    close_tokens: Tokens
    barred: tuple[Tokens, ...]  # Runs of tokens that would take up the thought again.


class ThoughtBudget:
    """A constraint that closes the answer's thought after `budget` tokens.

    It depends on the history alone, so guesses cannot change where the thought ends. The `inner`
    constraint holds throughout, and has the last word if it forbids the marker.
    """

    def __init__(
        self, form: ThoughtForm, budget: int, answer_start: int, inner: Constraint | None
    ) -> None:
        self._form = form
        self._budget = budget
        self._answer_start = answer_start
        self._inner = inner
        self._closing = functools.lru_cache(maxsize=1)(functools.partial(_closing, form))

    def mask(self, logits: Logits, history: Sequence[int]) -> Logits:
        due, barred = self._demands(history)
        if due is not None and due < len(logits):
            only = np.full_like(logits, -np.inf)
            only[due] = 0
            return only
        if barred:
            logits = logits.copy()
            logits[[token for token in barred if token < len(logits)]] = -np.inf
        return self._inner.mask(logits, history) if self._inner else logits

    def admits(self, history: Sequence[int], token: int) -> bool:
        due, barred = self._demands(history)
        if due is not None:
            return token == due
        return self._inner.admits(history, token) if self._inner else token not in barred

    def is_over(self, history: Sequence[int]) -> bool:
        return self._inner is not None and self._inner.is_over(history)

    def forced(self, history: Sequence[int]) -> Forced | None:
        due, _ = self._demands(history)
        if due is not None:
            return Forced(due, certain=True)
        return self._inner.forced(history) if self._inner else None

    def _demands(self, history: Sequence[int]) -> tuple[int | None, list[int]]:
        """Return the token that must come next, if there is one, and those that must not."""
        cut = self._cut(history)
        if cut is None or cut > len(history):
            return None, []
        closing = self._closing(tuple(history[self._answer_start : cut]))
        written = tuple(history[cut : cut + len(closing)])
        if not closing or written != closing[: len(written)]:
            return None, []
        if written != closing:
            due = closing[len(written)]
            return (None if self._inner and not self._inner.admits(history, due) else due), []
        if self._inner:
            return None, []
        return None, [run[-1] for run in self._form.barred if _ends_with(history, run[:-1])]

    def _cut(self, history: Sequence[int]) -> int | None:
        """Return the position at which the budget is spent, or None if no thought has begun."""
        marker, text = self._form.open, b""
        if not marker:
            return self._answer_start + self._budget
        for position in range(self._answer_start, len(history)):
            text = (text + self._form.spelling(history[position])).lstrip()
            if text.startswith(marker):
                spent = text != marker  # The marker's last token holds the thought's first word.
                return position + 1 + max(self._budget - spent, 0)
            if not marker.startswith(text):
                break
        return None


def _closing(form: ThoughtForm, answer: Tokens) -> Tokens:
    """Return the tokens that close the thought, or none if the model has closed it itself."""
    if form.close in b"".join(map(form.spelling, answer)):
        return ()
    for begun in range(len(form.close_tokens) - 1, 0, -1):
        if _ends_with(answer, form.close_tokens[:begun]):
            return form.close_tokens[begun:]
    return form.padding_tokens + form.close_tokens


def _ends_with(tokens: Sequence[int], end: Tokens) -> bool:
    return not end or tuple(tokens[-len(end) :]) == end
