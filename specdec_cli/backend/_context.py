"""One llama.cpp context holding one sequence: raw decoding, trimming and snapshots."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from specdec_cli._errors import BadInput, Cancelled, EnvironmentFailure
from specdec_cli.backend import _library
from specdec_cli.backend._kernels import Kernels
from specdec_cli.backend._library import llama
from specdec_cli.backend._recurrent import rollback_states
from specdec_cli.backend._saved import State, load_state, save_state
from specdec_cli.backend._tap import States, Tap, floats_at
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.native._library import computed_by
from specdec_cli.decoding._sampling import Logits

# Fixed, because attention changes kernel with the size of a chunk, and the logits with it.
CHUNK = 512
_ABORTED = 2
_WATCHED_LOGITS = 256
_FLASH_ATTENTION = {None: -1, False: 0, True: 1}


class Dependant(Protocol):
    """Another context that points into this one."""

    def step_aside(self) -> None: ...

    def open(self) -> None: ...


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
        self._weights, self.file, self.kernels, self.threads = (
            weights,
            weights.file,
            kernels,
            threads,
        )
        model = weights.handle(kernels.repack)
        self.widest = kernels.widest
        self.native = weights.native() if kernels.native else None
        self.vocabulary: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.recurrent = bool(
            llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        )
        self._undoes = self.recurrent and (not weights.draft if undoes is None else undoes)
        self._undoable = range(0)  # The lengths that the last call can be taken back to.
        # An exported state leaves out the cells that have slid out of the window.
        self.windowed = llama.llama_model_n_swa(model) > 0
        self.cancel = threading.Event()  # Ends a long call with `Cancelled`.
        self.dependants: list[Dependant] = []
        self.tap: Tap | None = None
        self.handle = 0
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
        try:
            self._reopen(size)
        except EnvironmentFailure:
            self._reopen(before)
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
        logits = floats_at(llama.llama_get_logits(self.handle), rows, self.vocabulary)
        # A damaged output row shows in the first call, and a bad hidden state in every logit.
        if not (logits if self._calls == 1 else logits[:, :_WATCHED_LOGITS]).max() < np.inf:
            raise BadInput(
                f"{self._weights.file.path} gives logits that are not numbers. The file is damaged "
                "or its arithmetic overflows: fetch it again, or try another quantization."
            )
        return logits

    @property
    def graph_builds(self) -> int:
        """How many calls since the last resize could not reuse the graph of the one before."""
        return self._calls - int(llama.llama_perf_context(self.handle).n_reused)

    def use_tap(self, tap: Tap | None) -> None:
        if self.tap and tap != self.tap:
            self.tap.switch(self.handle, on=False)
        if tap and tap != self.tap:
            tap.switch(self.handle, on=True)
        self.tap = tap

    def hidden(self, tokens: int, rows: int) -> States:
        """What the tap took from the last call, which had these sizes."""
        assert self.tap
        return self.tap.read(self.handle, tokens, rows)

    def use_threads(self, threads: int) -> None:
        self.threads = threads
        llama.llama_set_n_threads(self.handle, threads, threads)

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

    def save(self, *, whole: bool = False, spare: State | None = None) -> State:
        """The recurrent state or, if `whole`, the attention cache too."""
        return save_state(self.handle, whole=whole, spare=spare)

    def restore(self, state: State, length: int, *, whole: bool = False) -> bool:
        """Go back to a state that was saved after `length` positions."""
        return load_state(self.handle, state, whole=whole) and self.trim(length)

    def close(self) -> None:
        if self.handle and _library.safe_to_free():
            llama.llama_free(self.handle)
            llama.llama_batch_free(self._batch)
        self.handle = 0

    def parameters(self, size: int) -> Any:
        weights, kernels = self._weights, self.kernels
        params = llama.llama_context_default_params()
        # Padding needs cells too, and llama.cpp would clamp the chunk to a smaller context.
        params.n_ctx = max(size + kernels.widest, CHUNK)
        params.n_batch = params.n_ubatch = CHUNK
        params.n_outputs_max = kernels.widest
        params.n_threads = params.n_threads_batch = self.threads
        params.flash_attn_type = _FLASH_ATTENTION[kernels.flash_attention]
        params.kv_unified = kernels.unified_cache
        params.swa_full = True  # Otherwise a rollback over evicted cells reports success.
        params.offload_kqv = params.op_offload = bool(weights.placement.devices)
        params.no_perf = True
        return params

    def _reopen(self, size: int) -> None:
        for dependant in self.dependants:
            dependant.step_aside()
        llama.llama_free(self.handle)
        self.handle = 0
        self._open(size)
        for dependant in self.dependants:
            dependant.open()

    def _open(self, size: int) -> None:
        weights, kernels, params = self._weights, self.kernels, self.parameters(size)
        params.n_rs_seq = rollback_states(weights.file, kernels.widest) if self._undoes else 0
        model = weights.handle(kernels.repack)
        self.handle = _library.interruptible(lambda: llama.llama_init_from_model(model, params))
        if not self.handle:
            raise weights.failure(f"make a context of {size} tokens for")
        self._memory = llama.llama_get_memory(self.handle)
        if not self._memory:
            llama.llama_free(self.handle)
            raise BadInput(f"{weights.file.path} is an embedding model: it cannot write text.")
        self._calls = 0
        self.size: int = params.n_ctx - kernels.widest
        states = llama.llama_n_rs_seq(self.handle)  # 0 where the architecture keeps none.
        self.widest_undoable: int = states and states + 1
        self._undoable = range(0)
        if self.tap:
            self.tap.switch(self.handle, on=True)

    def _run_long(self) -> int:
        """llama.cpp asks after each node whether to stop, which a short call cannot afford."""
        interrupted = threading.Event()
        must_stop = llama.ggml_abort_callback(
            lambda _: interrupted.is_set() or self.cancel.is_set()
        )

        def run() -> int:
            llama.llama_set_abort_callback(self.handle, must_stop, None)
            try:
                return _ABORTED if self.cancel.is_set() else self._run()
            finally:
                llama.llama_set_abort_callback(self.handle, llama.ggml_abort_callback(), None)

        status = _library.interruptible(run, stop=interrupted.set)
        if status == _ABORTED:
            _library.recent_errors()
            raise Cancelled
        return status

    def _run(self) -> int:
        self._calls += 1
        with computed_by(self.native):
            return int(llama.llama_decode(self.handle, self._batch))
