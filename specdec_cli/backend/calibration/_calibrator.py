"""Chooses a model's kernels and measures their costs, once for each model and machine."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise

from specdec_cli._reporter import Advance, Reporter
from specdec_cli.backend import _kernels
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._cores import idle_cores
from specdec_cli.backend._kernels import ALL_SIZES, LARGEST_BATCH, NATIVE, Kernels
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.calibration import _exact_sets
from specdec_cli.backend.calibration._cache import Calibration, CalibrationCache
from specdec_cli.backend.calibration._choice import takes_native
from specdec_cli.backend.calibration._device_timing import DeviceTimer
from specdec_cli.backend.calibration._probe import Probe, Sizes, gpu_probe_context
from specdec_cli.backend.native import _library as native_library

# Past this size a CPU gets a shorter probe. The size decides, never a timing, so that the
# outcome is the same on every run.
_LARGE_PARAMETERS = 4e9
_DRAFT_SIZES = ALL_SIZES[:8]
_SPARSE_SIZES = (1, 2, 4, 6, 8, 16, NATIVE.largest_batch)
_SPLIT = (37, 2, 1)  # Together too long for a single kernel's pass, and long enough for BLAS.
# llama.cpp's CPU backend changes kernel for an expert that gets eight rows. The text decides when
# that happens, so no probe would be sure to see it.
_MOST_ROWS_FOR_CPU_EXPERTS = 7
_UNSEEN_STEP = "a step that depends on the batch"
_UNDISTURBED_SHARE = 0.8  # Of its threads' time, what a process gets on a quiet machine.
_RETIMINGS = 2
_NOTABLE_PADDING = 1.05


class Calibrator:
    def __init__(self, weights: Weights, threads: int, reporter: Reporter) -> None:
        self._weights = weights
        self._threads = threads
        self._reporter = reporter
        self._left: set[str] = set()
        self._split_matters: bool | None = None
        placement = weights.placement
        self._gpu = placement.has_gpu
        partial = bool(placement.cpu_experts) or 0 <= placement.layers < weights.file.layers
        self._on_cpu = partial or not self._gpu
        large = self._on_cpu and weights.file.parameters > _LARGE_PARAMETERS
        self._sizes, self._span = (ALL_SIZES[:8], 20) if large else (ALL_SIZES, 24)

    def for_target(self, *, bit_exact: bool, kernels: str) -> Calibration:
        """Takes the first exact kernels in the order of preference, with any named ones first."""
        native = takes_native(kernels, self._weights.placement, self._reporter)
        if not bit_exact:
            return self._fastest(native, self._sizes)
        order = _kernels.preference(self._on_cpu)
        if kernels == NATIVE.name:
            order = [(NATIVE, LARGEST_BATCH)]
        elif native:
            order.insert(0, (NATIVE, 2))
        elif kernels != _kernels.AUTO:
            order.insert(0, (_kernels.BY_NAME[kernels], LARGEST_BATCH))

        def measure() -> Calibration:
            for candidate in order:
                if found := self._probe(*candidate, by_speed=kernels == _kernels.AUTO):
                    return found
            if not native:  # Two copies of the weights may not fit.
                self._weights.unload(repack=False)
            return self._time(NATIVE if native else _kernels.STOCK, self._sizes)

        return self._cached(("target", order), native, measure)

    def for_draft(self, *, kernels: str) -> Calibration:
        """A draft's arithmetic cannot change the output, so it needs no probe."""
        asked = (
            _kernels.AUTO if kernels == NATIVE.name and self._weights.placement.devices else kernels
        )
        native = takes_native(asked, self._weights.placement, self._reporter)
        return self._fastest(native, _DRAFT_SIZES)

    def _fastest(self, native: bool, sizes: Sequence[int]) -> Calibration:
        kernels = NATIVE if native else _kernels.STOCK
        return self._cached((kernels, sizes), native, lambda: self._time(kernels, sizes))

    def _cached(
        self, purpose: object, native: bool, measure: Callable[[], Calibration]
    ) -> Calibration:
        library = native and native_library.identity()
        weights = self._weights
        cache = CalibrationCache(
            weights, self._threads, (purpose, library, weights.mapped, weights.draft)
        )
        stored = cache.read()
        if stored and not (stored.retimings and idle_cores() > _UNDISTURBED_SHARE * self._threads):
            return stored
        began, worked = time.perf_counter(), time.process_time()
        if stored:
            sizes = stored.exact_sizes or tuple(stored.costs.by_size)
            timed = self._time(_kernels.BY_NAME[stored.kernels], sizes)
            calibration = replace(
                timed, exact_sizes=stored.exact_sizes, retimings=stored.retimings - 1
            )
        else:
            calibration = replace(measure(), retimings=_RETIMINGS)
        share = (time.process_time() - worked) / (time.perf_counter() - began) / self._threads
        if share > _UNDISTURBED_SHARE or self._weights.placement.devices:
            calibration = replace(calibration, retimings=0)
        cache.write(calibration)
        return calibration

    def _probe(self, kernels: Kernels, most_padding: int, *, by_speed: bool) -> Calibration | None:
        self._weights.unload(not kernels.repack)
        if kernels.native and not self._left_by(kernels):
            timed = self._time(kernels, ())
            if timed.batch_invariant:  # Its long prompt may have shown more.
                return replace(timed, exact_sizes=tuple(range(1, kernels.largest_batch + 1)))
        title = (
            f"Probing {self._weights.file.name} for exact batch sizes ({kernels.name}; once only)"
        )
        steps = Probe.steps(self._sizes, most_padding, gpu=self._gpu)
        window = self._weights.sliding_window(kernels.repack)
        with self._measuring(kernels, title, steps, window) as (context, advance):
            probe = Probe(context, self._span, advance)
            if self._gpu:
                sets = probe.exact_sets_on_gpu(self._sizes, most_padding, window)
            else:
                sets = probe.exact_sets_on_cpu(self._sizes, most_padding)
            if not (sets and (exact := _up_to(self._most_rows(kernels), sets[0]))):
                return None
            if not self._weights.placement.devices:
                return Calibration(kernels.name, exact, probe.costs(exact), self._left_by(kernels))
        found = self._time_on_device(kernels, sets if by_speed and self._gpu else sets[:1])
        if found.exact_sizes and (cost := found.padding_cost or 1) > _NOTABLE_PADDING:
            self._reporter.notice(
                f"To stay bit-exact, {self._weights.file.name} pads a single token to "
                f"{found.exact_sizes[0]} rows, so a plain step takes {cost - 1:.0%} longer. "
                "--no-bit-exact does not."
            )
        return found

    def _time_on_device(self, kernels: Kernels, exact_sets: Sequence[Sizes] = ()) -> Calibration:
        weights = self._weights
        sizes = sorted({1}.union(*exact_sets)) if exact_sets else ALL_SIZES
        title = f"Timing {weights.file.name} (once only)"
        with self._measuring(kernels, title, DeviceTimer.steps(sizes)) as (context, advance):
            timer, exact = DeviceTimer(context, advance), None
            device = timer.each_size(sizes)
            if exact_sets:
                key = (weights.file.fingerprint, str(weights.placement), kernels.name)
                most = self._most_rows(kernels)
                largest = min(context.largest_undoable or most, most)
                chosen = _exact_sets.choose(exact_sets, device.by_size, key, largest)
                exact = _up_to(most, chosen) or _up_to(most, exact_sets[0])
            costs = timer.costs(device, exact or sizes, draft=weights.draft)
        return Calibration(kernels.name, exact, costs, device=device)

    def _time(self, kernels: Kernels, sizes: Sequence[int]) -> Calibration:
        if self._weights.placement.devices:
            return self._time_on_device(kernels)
        # The native kernels' curve is smooth, so a few points give it.
        sparse = kernels.native and not self._left_by(kernels)
        sizes = _SPARSE_SIZES if sparse else sizes
        title = f"Timing {self._weights.file.name} (once only)"
        with self._measuring(kernels, title, 2 * len(sizes) + 1) as (context, advance):
            costs = Probe(context, self._span, advance).costs(sizes, sparse=sparse)
        return Calibration(kernels.name, None, costs, self._left_by(kernels))

    def _most_rows(self, kernels: Kernels) -> int:
        """Returns the largest batch size at which no routing can change an expert's kernel."""
        if kernels.native:
            at_risk = any(node.startswith("MUL_MAT_ID") for node in self._left_by(kernels))
        else:
            at_risk = self._on_cpu and self._weights.has_experts
        return _MOST_ROWS_FOR_CPU_EXPERTS if at_risk else kernels.largest_batch

    def _left_by(self, kernels: Kernels) -> tuple[str, ...]:
        """Returns the kinds of node that the native kernels have left to llama.cpp so far."""
        if not kernels.native:
            return ()
        if self._split_matters is None:
            # They are never offered a node that another backend takes, so the logits are asked too.
            with closing(Context(self._weights, kernels, CHUNK, self._threads)) as context:
                whole = _last_row(context, [sum(_SPLIT)])
                self._split_matters = _last_row(context, _SPLIT) != whole
        self._left.update(self._weights.native().left_to_llama_cpp)
        return tuple(sorted(self._left)) or ((_UNSEEN_STEP,) if self._split_matters else ())

    @contextmanager
    def _measuring(
        self, kernels: Kernels, title: str, steps: int, window: int = 0
    ) -> Iterator[tuple[Context, Advance]]:
        size = gpu_probe_context(window) if self._gpu else CHUNK
        with (
            closing(Context(self._weights, kernels, size, self._threads)) as context,
            self._reporter.task(title, steps) as advance,
        ):
            yield context, advance


def _up_to(most: int, sizes: Sizes) -> Sizes:
    return tuple(size for size in sizes if size <= most)


def _last_row(context: Context, sizes: Sequence[int]) -> bytes:
    context.clear()
    for first, end in pairwise(accumulate(sizes, initial=0)):
        tokens = [position % context.vocabulary for position in range(first, end)]
        logits = context.decode(tokens, first, rows=1)
    return logits.tobytes()
