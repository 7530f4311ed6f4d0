"""One llama.cpp context with a slot for each sequence: raw decoding, trimming and snapshots."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from specdec_cli._errors import BadInput, Cancelled, EnvironmentFailure
from specdec_cli.backend import _library
from specdec_cli.backend._hidden_states import HiddenOutput, States, floats_at
from specdec_cli.backend._kernels import Kernels
from specdec_cli.backend._library import llama
from specdec_cli.backend._recurrent import rollback_states
from specdec_cli.backend._saved import State, load_state, save_state
from specdec_cli.backend._token_batch import Span, TokenBatch
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.native._cell_lists import CellLists
from specdec_cli.backend.native._library import Unavailable, computed_by
from specdec_cli.decoding._sampling import Logits

# Fixed, because attention changes kernel with the size of a chunk, and the logits with it.
CHUNK = 512
_ABORTED = 2
_ALL_SLOTS = -1
_WATCHED_LOGITS = 256
_FLASH_ATTENTION = {None: -1, False: 0, True: 1}


class Dependant(Protocol):
    """Another context that points into this one."""

    def step_aside(self) -> None: ...

    def open(self) -> None: ...


class Context:
    """With `undoes`, llama.cpp keeps a recurrent state for each row of a call, if it can.

    Several `slots` need the native kernels. It raises `Unavailable` if they cannot share the cache.
    """

    def __init__(
        self,
        weights: Weights,
        kernels: Kernels,
        size: int,
        threads: int,
        *,
        undoes: bool | None = None,
        slots: int = 1,
    ) -> None:
        self._weights, self.file, self.kernels, self.threads = (
            weights,
            weights.file,
            kernels,
            threads,
        )
        model = weights.handle(kernels.repack)
        self.largest_batch = kernels.largest_batch
        self.native = weights.native() if kernels.native else None
        self.vocabulary: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.recurrent = bool(
            llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        )
        self._undoes = self.recurrent and (not weights.draft if undoes is None else undoes)
        self._undoable = range(0)  # The lengths that the last call can be taken back to.
        # An exported state leaves out the cells that have slid out of the window.
        self.windowed = llama.llama_model_n_swa(model) > 0
        if slots > 1 and self.recurrent:
            raise Unavailable("a recurrent model's guesses cannot be taken back in a shared batch")
        self.slots, self._pins = slots, slots > 1 and self.windowed
        self._batch: TokenBatch
        self._lists: CellLists | None = None
        self.cancel = threading.Event()  # Ends a long call with `Cancelled`.
        self.dependants: list[Dependant] = []
        self.hidden_output: HiddenOutput | None = None
        self.handle = 0
        self._open(size)
        if slots > 1 or (self.native and self.native.must_repack):
            self._warm_up()

    def resize(self, size: int) -> None:
        """Start again, empty. The old cache goes first, since both may not fit."""
        before = self.size
        try:
            self._reopen(size)
        except EnvironmentFailure:
            self._reopen(before)
            raise

    def resize_keeping_all(self, size: int) -> None:
        state = save_state(self.handle, whole=True, slot=_ALL_SLOTS)
        try:
            self.resize(size)
        finally:
            if self.handle and not load_state(self.handle, state, whole=True, slot=_ALL_SLOTS):
                raise self._failure()

    def decode(self, tokens: Sequence[int], position: int, rows: int) -> Logits:
        """Logits for the last `rows` tokens of slot 0, in place: the next call overwrites them."""
        (logits,) = self.forward([Span(0, tokens, position, rows)])
        if fault := self.fault(logits):
            raise fault
        if len(tokens) <= self.largest_undoable:
            self._undoable = range(position + 1, position + len(tokens))
        return logits

    def forward(self, spans: Sequence[Span]) -> list[Logits]:
        """Each span's logits from one pass, in place."""
        if not self.handle:  # It could neither grow nor be opened again.
            raise self._failure()
        self._batch.fill(spans)
        self._undoable = range(0)
        long = sum(len(span.tokens) for span in spans) > self.largest_batch
        if self._run_long() if long else self._run():
            raise self._failure()
        for span in spans:
            self._pin(span.slot, span.position)
        # Fetching the logits waits for the device, so timings include its work.
        ends = list(accumulate(span.rows for span in spans))
        logits = floats_at(llama.llama_get_logits(self.handle), ends[-1], self.vocabulary)
        return [logits[end - span.rows : end] for span, end in zip(spans, ends, strict=True)]

    def fault(self, logits: Logits) -> BadInput | None:
        # A damaged output row shows in the first call, and a bad hidden state in every logit.
        if (logits if self._calls == 1 else logits[:, :_WATCHED_LOGITS]).max() < np.inf:
            return None
        return BadInput(
            f"{self._weights.file.path} gives logits that are not numbers. The file is damaged "
            "or its arithmetic overflows: fetch it again, or try another quantization."
        )

    @property
    def used_cells(self) -> int:
        assert self._lists
        return self._lists.used

    @property
    def graph_builds(self) -> int:
        """How many calls since the last resize could not reuse the graph of the one before."""
        return self._calls - int(llama.llama_perf_context(self.handle).n_reused)

    def output_hidden(self, wanted: HiddenOutput | None) -> None:
        if self.hidden_output and wanted != self.hidden_output:
            self.hidden_output.switch(self.handle, on=False)
        if wanted and wanted != self.hidden_output:
            wanted.switch(self.handle, on=True)
        self.hidden_output = wanted

    def hidden(self, tokens: int, rows: int) -> States:
        """The hidden states of the last call, which had these sizes."""
        assert self.hidden_output
        return self.hidden_output.read(self.handle, tokens, rows)

    def use_threads(self, threads: int) -> None:
        self.threads = threads
        llama.llama_set_n_threads(self.handle, threads, threads)

    def can_undo_to(self, length: int) -> bool:
        """Whether `trim` works on a recurrent state: once, within the last call, past its start."""
        return length in self._undoable

    def trim(self, length: int, slot: int = 0) -> bool:
        """Keep the first `length` positions, if this kind of cache can."""
        self._undoable = range(0)
        if self._pins:
            llama.llama_memory_seq_rm(self._memory, slot + self.slots, length, -1)
        return bool(llama.llama_memory_seq_rm(self._memory, slot, length, -1))

    def clear(self, slot: int = 0) -> None:
        if self.slots > 1:
            self.trim(0, slot)
            return
        # Stale cells of an attention cache are masked; a recurrent state must be zeroed.
        llama.llama_memory_clear(self._memory, self.recurrent)
        self._undoable = range(0)

    def share(self, source: int, slot: int, length: int) -> None:
        """Give an empty slot the first cells of another, with no copy."""
        llama.llama_memory_seq_cp(self._memory, source, slot, 0, length)
        self._pin(slot, 0)

    def save(self, *, whole: bool = False, spare: State | None = None, slot: int = 0) -> State:
        """The recurrent state or, if `whole`, the attention cache too."""
        return save_state(self.handle, whole=whole, spare=spare, slot=slot)

    def restore(self, state: State, length: int, *, whole: bool = False, slot: int = 0) -> bool:
        """Go back to a state that was saved after `length` positions."""
        loaded = load_state(self.handle, state, whole=whole, slot=slot)
        self._pin(slot, 0)
        return loaded and self.trim(length, slot)

    def close(self) -> None:
        if self.handle and _library.safe_to_free():
            self._free()
        self.handle = 0

    def parameters(self, size: int) -> Any:
        weights, kernels = self._weights, self.kernels
        params = llama.llama_context_default_params()
        # Padding needs cells too, and llama.cpp would clamp the chunk to a smaller context.
        params.n_ctx = max(size + kernels.largest_batch, CHUNK)
        params.n_batch = params.n_ubatch = CHUNK
        params.n_seq_max = self.slots * (1 + self._pins)
        params.n_outputs_max = max(kernels.largest_batch, params.n_seq_max)
        params.n_threads = params.n_threads_batch = self.threads
        params.flash_attn_type = _FLASH_ATTENTION[kernels.flash_attention]
        params.kv_unified = kernels.unified_cache or self.slots > 1
        params.swa_full = True  # Otherwise a rollback over evicted cells reports success.
        params.offload_kqv = params.op_offload = bool(weights.placement.devices)
        params.no_perf = True
        return params

    def _pin(self, slot: int, position: int) -> None:
        """llama.cpp overwrites a cell that has left the window, unless a second sequence has it."""
        if self._pins:
            llama.llama_memory_seq_cp(self._memory, slot, slot + self.slots, position, -1)

    def _failure(self) -> EnvironmentFailure:
        return EnvironmentFailure(
            f"llama.cpp failed to run {self._weights.file.name} on {self._weights.placement}: "
            f"{_library.recent_errors()}\nIf memory ran out, reduce --ctx or --gpu-layers."
        )

    def _warm_up(self) -> None:
        """The first call repacks the weights, and shows whether the kernels cover its graph."""
        assert self.native
        repacking = self._weights.reporter.task(f"Repacking {self.file.name}")
        with repacking if self.native.must_repack else nullcontext():
            _library.interruptible(lambda: self.decode([0], 0, rows=1))
        self.clear()
        if self.slots > 1 and self.native.left_to_llama_cpp:
            self.close()
            raise Unavailable("the native kernels do not cover this model in a shared batch")

    def _free(self) -> None:
        if self._lists:
            self._lists.close()
        if self.handle:
            self._batch.close()
            llama.llama_free(self.handle)
        self.handle, self._memory, self._lists = 0, None, None  # llama.cpp ignores a null memory.

    def _reopen(self, size: int) -> None:
        for dependant in self.dependants:
            dependant.step_aside()
        self._free()
        self._open(size)
        for dependant in self.dependants:
            dependant.open()

    def _open(self, size: int) -> None:
        weights, kernels, params = self._weights, self.kernels, self.parameters(size)
        params.n_rs_seq = (
            rollback_states(weights.file, kernels.largest_batch) if self._undoes else 0
        )
        model = weights.handle(kernels.repack)
        self.handle = _library.interruptible(lambda: llama.llama_init_from_model(model, params))
        if not self.handle:
            raise weights.failure(f"make a context of {size} tokens for")
        self._memory = llama.llama_get_memory(self.handle)
        if not self._memory:
            llama.llama_free(self.handle)
            raise BadInput(f"{weights.file.path} is an embedding model: it cannot write text.")
        self._calls = 0
        self.size: int = params.n_ctx - kernels.largest_batch
        states = llama.llama_n_rs_seq(self.handle)  # 0 where the architecture keeps none.
        self.largest_undoable: int = states and states + 1
        self._undoable = range(0)
        self._batch = TokenBatch(self.handle, self.vocabulary)
        if self.hidden_output:
            self.hidden_output.switch(self.handle, on=True)
        if self.slots > 1:
            try:
                self._lists = CellLists(self._memory, llama.llama_n_ctx(self.handle))
            except Unavailable:
                self._free()
                raise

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
        with computed_by(self.native, self._lists.handle if self._lists else None):
            return self._batch.process()
