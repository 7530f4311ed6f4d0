"""What a model has read, taken out of its context."""

from collections.abc import Sequence
from dataclasses import dataclass

from specdec_cli.backend._context import State
from specdec_cli.backend._kernels import WIDEST_NATIVE_CALL


@dataclass(frozen=True)
class SavedState:
    tokens: list[int]
    chunked: int  # How many of them were read in whole chunks.
    trimmable: bool  # If not, it serves only a prompt that begins with all of its tokens.
    data: State


def shared_length(held: list[int], sequence: Sequence[int]) -> int:
    length = min(len(held), len(sequence))
    # They nearly always part in the last few tokens, and slices compare at C speed.
    shared = max(length - 2 * WIDEST_NATIVE_CALL, 0)
    if held[:shared] != list(sequence[:shared]):
        shared = 0
    while shared < length and held[shared] == sequence[shared]:
        shared += 1
    return shared
