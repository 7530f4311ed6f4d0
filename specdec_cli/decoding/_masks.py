"""Masks bias or forbid tokens. They come before the sampler, for target and draft alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from specdec_cli.decoding._sampling import Logits

# From a row and the tokens before it to a row in which forbidden tokens are minus infinity.
Mask = Callable[[Logits, Sequence[int]], Logits]


class Forced(NamedTuple):
    token: int
    certain: bool  # If not, its text is forced, but a longer token may begin with that text.


class Constraint(Protocol):
    """Restricts the next token. Each method may be asked about any history, in any order."""

    def mask(self, logits: Logits, history: Sequence[int]) -> Logits: ...

    def admits(self, history: Sequence[int], token: int) -> bool: ...

    def is_over(self, history: Sequence[int]) -> bool:
        """Whether only the end can follow."""

    def forced(self, history: Sequence[int]) -> Forced | None: ...


def unmasked(logits: Logits, history: Sequence[int]) -> Logits:
    return logits


def mask_of(
    suppressed: Sequence[int],
    constraint: Constraint | None,
    bias: Mapping[int, float] | None = None,
) -> Mask:
    """Return the mask that adds `bias`, removes `suppressed` and then applies `constraint`."""
    constrained = constraint.mask if constraint else unmasked
    added = {**(bias or {}), **dict.fromkeys(suppressed, -np.inf)}
    if not added:
        return constrained
    tokens, amounts = np.array([*added], np.intp), np.array([*added.values()], np.float32)

    def mask(logits: Logits, history: Sequence[int]) -> Logits:
        known = tokens < len(logits)  # A draft's vocabulary may be shorter.
        logits = logits.copy()
        logits[tokens[known]] += amounts[known]
        return constrained(logits, history)

    return mask
