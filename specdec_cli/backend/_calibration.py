"""Chooses a model's kernels and measures their costs, once for each model and machine."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from specdec_cli._reporter import Reporter
from specdec_cli.backend import _kernels
from specdec_cli.backend._calibration_cache import Calibration, CalibrationCache
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._cores import idle_cores
from specdec_cli.backend._graph_hook import can_hook
from specdec_cli.backend._kernels import ALL_WIDTHS, Kernels
from specdec_cli.backend._probe import FAR_DEPTH, STRIPE_TRIAL_STEPS, Probe
from specdec_cli.backend._striper import Striper
from specdec_cli.backend._weights import Weights

# Past this size a CPU gets a shorter probe. The size decides, never a timing, so that the
# outcome is the same on every run.
_LARGE_PARAMETERS = 4e9
_DRAFT_WIDTHS = ALL_WIDTHS[:8]
_UNDISTURBED_SHARE = 0.8  # Of its threads' time, what a process gets on a quiet machine.
_RETIMINGS = 2


class Calibrator:
    def __init__(self, weights: Weights, threads: int, reporter: Reporter) -> None:
        self._weights = weights
        self._threads = threads
        self._reporter = reporter
        placement = weights.placement
        only_remote = all(device.kind == "rpc" for device in placement.devices)
        self._on_cpu = only_remote or 0 <= placement.layers < weights.file.layers
        large = self._on_cpu and weights.file.parameters > _LARGE_PARAMETERS
        self._widths, self._span = (ALL_WIDTHS[:8], 20) if large else (ALL_WIDTHS, 24)

    def for_target(self, *, bit_exact: bool, kernels: str | None) -> Calibration:
        """The first exact kernels in the order of preference; `kernels` are tried before it."""
        order = _kernels.preference(self._on_cpu) if bit_exact else []
        if kernels and bit_exact:
            order.insert(0, (_kernels.BY_NAME[kernels], ALL_WIDTHS[-1]))

        def measure() -> Calibration:
            for candidate in order:
                if found := self._probe(*candidate):
                    return found
            if order:  # Two copies of the weights may not fit.
                self._weights.unload(repack=False)
            return self._time(_kernels.STOCK, self._widths)

        return self._cached(("target", order), measure)

    def for_draft(self) -> Calibration:
        """A draft's arithmetic cannot change the output, so it takes whatever is fastest."""
        return self._cached("draft", lambda: self._time(_kernels.STOCK, _DRAFT_WIDTHS))

    def _cached(self, purpose: object, measure: Callable[[], Calibration]) -> Calibration:
        cache = CalibrationCache(self._weights, self._threads, purpose)
        stored = cache.read()
        if stored and not (stored.retimings and idle_cores() > _UNDISTURBED_SHARE * self._threads):
            return stored
        began, worked = time.perf_counter(), time.process_time()
        if stored:
            widths = stored.exact_widths or tuple(stored.costs.by_width)
            timed = self._time(_kernels.BY_NAME[stored.kernels], widths)
            calibration = replace(
                timed, exact_widths=stored.exact_widths, retimings=stored.retimings - 1
            )
        else:
            calibration = replace(measure(), retimings=_RETIMINGS)
        share = (time.process_time() - worked) / (time.perf_counter() - began) / self._threads
        if share > _UNDISTURBED_SHARE or self._weights.placement.devices:
            calibration = replace(calibration, retimings=0)
        cache.write(calibration)
        return calibration

    def _probe(self, kernels: Kernels, most_padding: int) -> Calibration | None:
        self._weights.unload(not kernels.repack)
        title = f"Probing {self._weights.file.name} for exact widths ({kernels.name}; once only)"
        with self._probing(kernels, title, 2 * len(self._widths) + most_padding + 3) as probe:
            exact = probe.exact_widths(self._widths, most_padding, far=not self._on_cpu)
            if not exact:
                return None
            striped = probe.try_stripes(exact)
            return Calibration(kernels.name, exact, probe.costs(exact), striped)

    def _time(self, kernels: Kernels, widths: Sequence[int]) -> Calibration:
        title = f"Timing {self._weights.file.name} (once only)"
        with self._probing(kernels, title, 2 * len(widths) + 1) as probe:
            striped = probe.try_stripes(widths)
            return Calibration(kernels.name, None, probe.costs(widths), striped)

    @contextmanager
    def _probing(self, kernels: Kernels, title: str, steps: int) -> Iterator[Probe]:
        size = CHUNK + (0 if self._on_cpu else FAR_DEPTH)
        may_stripe = self._weights.file.quant == "Q8_0" and can_hook(self._weights)
        striper = Striper(()) if may_stripe else None
        steps += STRIPE_TRIAL_STEPS if striper else 0
        with (
            closing(Context(self._weights, kernels, size, self._threads, striper)) as context,
            self._reporter.task(title, steps) as advance,
        ):
            yield Probe(context, self._span, advance)
