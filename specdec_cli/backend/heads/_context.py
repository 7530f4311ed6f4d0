"""A head's llama.cpp context. Its rows carry hidden states, and it leans on the target's."""

import ctypes
from collections.abc import Callable, Sequence

import numpy as np

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.backend import _library
from specdec_cli.backend._context import Context
from specdec_cli.backend._hidden_states import States, final_states, floats_at
from specdec_cli.backend._library import llama
from specdec_cli.backend._saved import State, load_state, save_state
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.native._library import computed_by
from specdec_cli.decoding._sampling import Logits

# llama.cpp sets memory aside for the logits of every row of an EAGLE-3 or DFlash call.
LARGEST_HEAD_BATCH = 128


class HeadContext:
    """It runs on the target's kernels, since it may borrow its cache and its output matrix."""

    def __init__(
        self, weights: Weights, target: Context, *, mtp: bool = False, causal: bool = True
    ) -> None:
        self._weights, self._target, self._mtp, self._causal = weights, target, mtp, causal
        self._model = weights.handle(target.kernels.repack)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self._model))
        self._handle = 0
        self._put_aside: State | None = None
        self.open()
        target.dependants.append(self)

    def decode(
        self, position: int, tokens: Sequence[int] | None, states: States | None, *, wanted: bool
    ) -> None:
        """Replace what is held from `position` on. If `wanted`, every row gives results."""
        self.trim(position)
        self._process(llama.LLAMA_PROCESS_TYPE_DECODE, position, tokens, states, wanted)

    def encode(self, position: int, states: States) -> States:
        self.trim(position)
        self._process(llama.LLAMA_PROCESS_TYPE_ENCODE, position, None, states, wanted=True)
        return self.states(len(states))

    def logits(self, outputs: int) -> Logits:
        """In place: the next call overwrites them."""
        return floats_at(llama.llama_get_logits(self._handle), outputs, self._vocabulary)

    def states(self, outputs: int) -> States:
        return final_states(self._handle, outputs).copy()

    def trim(self, length: int) -> None:
        memory = llama.llama_get_memory(self._handle)
        if not llama.llama_memory_seq_rm(memory, 0, length, -1):
            llama.llama_memory_clear(memory, True)  # With less to go by, it still guesses.

    def open(self) -> None:
        """Only while the target holds nothing: llama.cpp empties a cache that it shares."""
        params = self._target.parameters(self._target.size + LARGEST_HEAD_BATCH)
        params.n_batch = params.n_ubatch = LARGEST_HEAD_BATCH
        params.ctx_other = self._target.handle
        params.offload_kqv = params.op_offload = bool(self._weights.placement.devices)
        if self._mtp:
            params.ctx_type = llama.LLAMA_CONTEXT_TYPE_MTP
        handle: int = _library.interruptible(
            lambda: llama.llama_init_from_model(self._model, params)
        )
        if not handle:
            raise self._weights.failure(f"make a context of {params.n_ctx} tokens for the head of")
        llama.llama_set_embeddings_nextn(handle, True, True)
        llama.llama_set_causal_attn(handle, self._causal)
        self._handle, self._batch = handle, llama.llama_batch_ext_init(handle)
        if self._put_aside is not None:
            load_state(handle, self._put_aside, whole=True)
        self._put_aside = None

    def step_aside(self) -> None:
        if self._handle:
            self._put_aside = save_state(self._handle, whole=True)
            self._free()

    def close(self) -> None:
        self._target.dependants.remove(self)
        if _library.safe_to_free():
            self._free()

    def _process(
        self,
        kind: int,
        position: int,
        tokens: Sequence[int] | None,
        states: States | None,
        wanted: bool,
    ) -> None:
        batch = self._batch
        count = len(tokens) if tokens is not None else len(states if states is not None else ())
        attach: Callable[..., bool] = (
            llama.llama_batch_ext_set_embd_state
            if self._mtp
            else llama.llama_batch_ext_set_embd_token
        )
        llama.llama_batch_ext_clear(batch)
        for row in range(count):
            if tokens is None:
                llama.llama_batch_ext_add(batch, 0)
            else:
                # A target with a padded vocabulary can pick a token that its head lacks.
                known = tokens[row] if tokens[row] < self._vocabulary else 0
                llama.llama_batch_ext_add_token(batch, 0, known)
            if states is not None and not attach(batch, row, _vector(states[row])):
                raise self._failure()
            at = position + row
            llama.llama_batch_ext_set_pos(batch, row, (llama.llama_pos * 4)(at, at, at, 0))
            llama.llama_batch_ext_set_output_logits(batch, row, wanted)
        llama.llama_set_n_threads(self._handle, self._target.threads, self._target.threads)
        with computed_by(self._target.native):
            if llama.llama_process(self._handle, kind, batch):
                raise self._failure()

    def _failure(self) -> EnvironmentFailure:
        return EnvironmentFailure(
            f"llama.cpp failed to run the head of {self._weights.file.name} on "
            f"{self._weights.placement}: {_library.recent_errors()}\nUse --draft lookup."
        )

    def _free(self) -> None:
        if self._handle:
            llama.llama_batch_ext_free(self._batch)
            llama.llama_free(self._handle)
        self._handle = 0


def _vector(state: np.ndarray) -> object:
    return llama.llama_embd(state.ctypes.data_as(ctypes.POINTER(ctypes.c_float)), 1, state.size)
