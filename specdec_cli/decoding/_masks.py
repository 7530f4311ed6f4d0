"""What may not be said at all. A mask comes before the sampler, for target and draft alike."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from specdec_cli.decoding._sampling import Logits

# From a row and the tokens before it to a row in which forbidden tokens are minus infinity.
Mask = Callable[[Logits, Sequence[int]], Logits]


class Forced(NamedTuple):
    token: int
    certain: bool  # If not, its text is forced, but a longer token may begin with that text.


class Constraint(Protocol):
    """Each method may be asked about any history, in any order."""

    def mask(self, logits: Logits, history: Sequence[int]) -> Logits: ...

    def admits(self, history: Sequence[int], token: int) -> bool: ...

    def is_over(self, history: Sequence[int]) -> bool:
        """Whether only the end can follow."""

    def forced(self, history: Sequence[int]) -> Forced | None: ...


def unmasked(logits: Logits, history: Sequence[int]) -> Logits:
    return logits


def mask_of(suppressed: Sequence[int], constraint: Constraint | None) -> Mask:
    constrained = constraint.mask if constraint else unmasked
    if not suppressed:
        return constrained
    tokens = np.array(suppressed, np.intp)

    def mask(logits: Logits, history: Sequence[int]) -> Logits:
        logits = logits.copy()
        logits[tokens[tokens < len(logits)]] = -np.inf
        return constrained(logits, history)

    return mask
