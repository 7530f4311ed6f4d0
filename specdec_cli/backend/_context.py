"""One llama.cpp context holding one sequence: raw decoding, trimming and snapshots."""

import ctypes
import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from specdec_cli._errors import BadInput, Cancelled, EnvironmentFailure
from specdec_cli.backend import _library
from specdec_cli.backend._kernels import Kernels
from specdec_cli.backend._library import llama
from specdec_cli.backend._recurrent import rollback_states
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.native._library import computed_by
from specdec_cli.decoding._sampling import Logits

# Fixed, because attention changes kernel with the size of a chunk, and the logits with it.
CHUNK = 512
_RECURRENT_STATE = llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
_ABORTED = 2
_FLASH_ATTENTION = {None: -1, False: 0, True: 1}

State = NDArray[np.uint8]


class Context:
    """With `undoes`, llama.cpp keeps a recurrent state for each row of a call, if it can."""

    def __init__(
        self,
        weights: Weights,
        kernels: Kernels,
        size: int,
        threads: int,
        *,
        undoes: bool | None = None,
    ) -> None:
        self._weights, self._kernels, self._threads = weights, kernels, threads
        model = weights.handle(kernels.repack)
        self.widest = kernels.widest
        self.native = weights.native() if kernels.native else None
        self.vocabulary: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.recurrent = bool(
            llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        )
        if undoes is None:
            # Calibration would count the ARANGE node that this adds as left to llama.cpp.
            undoes = not (weights.draft or kernels.native)
        self._undoes = undoes and self.recurrent
        self._undoable = range(0)  # The lengths that the last call can be taken back to.
        # An exported state leaves out the cells that have slid out of the window.
        self.windowed = llama.llama_model_n_swa(model) > 0
        self.cancel = threading.Event()  # Ends a long call with `Cancelled`.
        self._handle: int | None = None
        self._open(size)
        self._batch = llama.llama_batch_init(CHUNK, 0, 1)
        for row in range(CHUNK):
            self._batch.n_seq_id[row] = 1
            self._batch.seq_id[row][0] = 0
        self._tokens = np.ctypeslib.as_array(self._batch.token, (CHUNK,))
        self._positions = np.ctypeslib.as_array(self._batch.pos, (CHUNK,))
        self._wanted = np.ctypeslib.as_array(self._batch.logits, (CHUNK,))
        if self.native and self.native.must_repack:
            with weights.reporter.task(f"Repacking {weights.file.name}"):
                _library.interruptible(lambda: self.decode([0], 0, rows=1))
            self.clear()

    def resize(self, size: int) -> None:
        """Start again, empty. The old cache goes first, since both may not fit."""
        before = self.size
        llama.llama_free(self._handle)
        self._handle = None
        try:
            self._open(size)
        except EnvironmentFailure:
            self._open(before)
            raise

    def decode(self, tokens: Sequence[int], position: int, rows: int) -> Logits:
        """Logits for the last `rows` tokens, in place: the next call overwrites them."""
        count = len(tokens)
        self._batch.n_tokens = count
        # A target with a padded vocabulary can pick a token that its draft lacks.
        self._tokens[:count] = [token if token < self.vocabulary else 0 for token in tokens]
        self._positions[:count] = range(position, position + count)
        self._wanted[: count - rows] = 0
        self._wanted[count - rows : count] = 1
        self._undoable = range(0)
        if self._run_long() if count > self.widest else self._run():
            raise EnvironmentFailure(
                f"llama.cpp failed to run {self._weights.file.name} on {self._weights.placement}: "
                f"{_library.recent_errors()}\nIf memory ran out, reduce --ctx or --gpu-layers."
            )
        if count <= self.widest_undoable:
            self._undoable = range(position + 1, position + count)
        # Fetching the logits waits for the device, so timings include its work.
        address = ctypes.addressof(llama.llama_get_logits(self._handle).contents)
        floats = (ctypes.c_float * (rows * self.vocabulary)).from_address(address)
        logits = np.frombuffer(memoryview(floats), np.float32).reshape(rows, self.vocabulary)
        if not np.isfinite(logits.max()):
            raise BadInput(
                f"{self._weights.file.path} gives logits that are not numbers. The file is damaged "
                "or its arithmetic overflows: fetch it again, or try another quantization."
            )
        return logits

    @property
    def graph_builds(self) -> int:
        """How many calls since the last resize could not reuse the graph of the one before."""
        return self._calls - int(llama.llama_perf_context(self._handle).n_reused)

    def use_threads(self, threads: int) -> None:
        self._threads = threads
        llama.llama_set_n_threads(self._handle, threads, threads)

    def can_undo_to(self, length: int) -> bool:
        """Whether `trim` works on a recurrent state: once, within the last call, past its start."""
        return length in self._undoable

    def trim(self, length: int) -> bool:
        """Keep the first `length` positions, if this kind of cache can."""
        self._undoable = range(0)
        return bool(llama.llama_memory_seq_rm(self._memory, 0, length, -1))

    def clear(self) -> None:
        # Stale cells of an attention cache are masked; a recurrent state must be zeroed.
        llama.llama_memory_clear(self._memory, self.recurrent)
        self._undoable = range(0)

    def save(self, *, whole: bool = False) -> State:
        """The recurrent state or, if `whole`, the attention cache too."""
        flags = 0 if whole else _RECURRENT_STATE
        state = np.empty(llama.llama_state_seq_get_size_ext(self._handle, 0, flags), np.uint8)
        llama.llama_state_seq_get_data_ext(self._handle, _bytes_of(state), state.size, 0, flags)
        return state

    def restore(self, state: State, length: int, *, whole: bool = False) -> bool:
        """Go back to a state that was saved after `length` positions."""
        flags = 0 if whole else _RECURRENT_STATE
        read = llama.llama_state_seq_set_data_ext(
            self._handle, _bytes_of(state), state.size, 0, flags
        )
        return bool(read) and self.trim(length)

    def close(self) -> None:
        if self._handle and _library.safe_to_free():
            llama.llama_free(self._handle)
            llama.llama_batch_free(self._batch)
        self._handle = None

    def _open(self, size: int) -> None:
        weights, kernels = self._weights, self._kernels
        params = llama.llama_context_default_params()
        # Padding needs cells too, and llama.cpp would clamp the chunk to a smaller context.
        params.n_ctx = max(size + kernels.widest, CHUNK)
        params.n_batch = params.n_ubatch = CHUNK
        params.n_outputs_max = kernels.widest
        params.n_rs_seq = rollback_states(weights.file, kernels.widest) if self._undoes else 0
        params.n_threads = params.n_threads_batch = self._threads
        params.flash_attn_type = _FLASH_ATTENTION[kernels.flash_attention]
        params.kv_unified = kernels.unified_cache
        params.swa_full = True  # Otherwise a rollback over evicted cells reports success.
        params.offload_kqv = params.op_offload = bool(weights.placement.devices)
        params.no_perf = True
        model = weights.handle(kernels.repack)
        self._handle = _library.interruptible(lambda: llama.llama_init_from_model(model, params))
        if not self._handle:
            raise weights.failure(f"make a context of {size} tokens for")
        self._memory = llama.llama_get_memory(self._handle)
        if not self._memory:
            llama.llama_free(self._handle)
            raise BadInput(f"{weights.file.path} is an embedding model: it cannot write text.")
        self._calls = 0
        self.size: int = params.n_ctx - kernels.widest
        states = llama.llama_n_rs_seq(self._handle)  # 0 where the architecture keeps none.
        self.widest_undoable: int = states and states + 1
        self._undoable = range(0)

    def _run_long(self) -> int:
        """llama.cpp asks after each node whether to stop, which a short call cannot afford."""
        interrupted = threading.Event()
        must_stop = llama.ggml_abort_callback(
            lambda _: interrupted.is_set() or self.cancel.is_set()
        )

        def run() -> int:
            llama.llama_set_abort_callback(self._handle, must_stop, None)
            try:
                return _ABORTED if self.cancel.is_set() else self._run()
            finally:
                llama.llama_set_abort_callback(self._handle, llama.ggml_abort_callback(), None)

        status = _library.interruptible(run, stop=interrupted.set)
        if status == _ABORTED:
            _library.recent_errors()
            raise Cancelled
        return status

    def _run(self) -> int:
        self._calls += 1
        with computed_by(self.native):
            return int(llama.llama_decode(self._handle, self._batch))


def _bytes_of(state: State) -> object:
    return state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
