"""A KV cache that has been copied out of its context."""

import ctypes
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from specdec_cli.backend._library import llama

_RECURRENT_STATE = llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY

State = NDArray[np.uint8]


@dataclass(frozen=True)
class SavedState:
    tokens: list[int]
    chunked: int  # How many of them were prefilled in whole chunks.
    trimmable: bool  # If not, it serves only a prompt that begins with all of its tokens.
    data: State


def tokens_to_move(length: int) -> int:
    """How many tokens could be prefilled in the time that moving a state of `length` takes."""
    return max(16, length // 32)


def save_state(context: int, *, whole: bool, spare: State | None = None, slot: int = 0) -> State:
    """It overwrites a `spare` state that fits: fresh memory can cost more than the copy."""
    flags = 0 if whole else _RECURRENT_STATE
    size = llama.llama_state_seq_get_size_ext(context, slot, flags)
    state = spare if spare is not None and spare.size == size else np.empty(size, np.uint8)
    llama.llama_state_seq_get_data_ext(context, _bytes_of(state), state.size, slot, flags)
    return state


def load_state(context: int, state: State, *, whole: bool, slot: int = 0) -> bool:
    flags = 0 if whole else _RECURRENT_STATE
    return bool(
        llama.llama_state_seq_set_data_ext(context, _bytes_of(state), state.size, slot, flags)
    )


def _bytes_of(state: State) -> object:
    return state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
