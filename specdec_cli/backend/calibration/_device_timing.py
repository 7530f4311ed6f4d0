"""Times a model on a GPU or over RPC, where a call's cost depends on the calls before it."""

from collections.abc import Sequence
from statistics import median
from time import perf_counter

from specdec_cli._reporter import Advance
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._kv_blocks import BLOCK
from specdec_cli.backend._steady import DeviceCosts, SteadySize
from specdec_cli.decoding._costs import Costs

_COLD_CALLS = 2  # After a change, CUDA launches one call kernel by kernel, and captures the next.
_WARM_CALLS = 2
_PASSES = 2  # A busy machine slows several calls in a row, and a kernel is loaded on first use.

# The tokens in each call of a run. A target checks a few guesses, and many while text is copied.
_PROSE = (4, 2, 6, 3, 1, 5, 5, 2, 7, 3, 4, 1, 2, 6, 4, 3)
_TARGET_CALLS = (*_PROSE, 9, 16, 16, 3, 12, 16, 2, 8, *_PROSE)
# A draft takes single steps, two after a round that kept every guess, and checks lookup's runs.
_STEPS = (1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1)
_DRAFT_CALLS = (*_STEPS, 6, 1, 9, 1, 1, 3, 1, 1, *_STEPS)


class DeviceTimer:
    def __init__(self, context: Context, advance: Advance) -> None:
        self._context = context
        self._advance = advance
        self._position = 0

    @staticmethod
    def steps(sizes: Sequence[int]) -> int:
        return _PASSES * len(sizes) + 2

    def each_size(self, sizes: Sequence[int]) -> DeviceCosts:
        cold: dict[int, list[float]] = {}
        warm: dict[int, list[float]] = {}
        for size in (*sizes,) * _PASSES:
            self._clear()
            builds = self._context.graph_builds
            first = sum(self._call(size) for _ in range(_COLD_CALLS))
            if self._context.graph_builds > builds:
                cold.setdefault(size, []).append(first)
            warm.setdefault(size, []).extend(self._call(size) for _ in range(_WARM_CALLS))
            self._advance(1)
        seconds = {size: min(warm[size]) for size in sizes}
        added = [min(cold[size]) - _COLD_CALLS * seconds[size] for size in cold]
        return DeviceCosts(seconds, max(median(added or [0.0]), 0.0))

    def costs(self, device: DeviceCosts, sizes: Sequence[int], *, draft: bool) -> Costs:
        """Returns the cost curve, with each call's share of a run's padding and changes of size."""
        alone = {}
        for tokens in range(1, sizes[-1] + 1):
            enough = [device.by_size[size] for size in sizes if size >= tokens]
            alone[tokens] = min(enough[0], 1.1 * min(enough))  # A larger call does no less work.
        calls = [min(tokens, sizes[-1]) for tokens in (_DRAFT_CALLS if draft else _TARGET_CALLS)]
        run = min(self._run(calls, SteadySize(device), sizes) for _ in range(_PASSES))
        extra = (run - sum(alone[tokens] for tokens in calls)) / len(calls)
        share = min(max(extra, 0.0), device.change)  # More than a change each is a busy machine.
        self._advance(1)
        by_size = {tokens: seconds + share for tokens, seconds in alone.items()}
        if not draft:
            by_size[1] = alone[1]  # Plain decoding never changes size.
        depth, prefill, deep = self._deep(sizes[-1])
        self._advance(1)
        return Costs(
            by_size,
            per_row_and_token=max(deep - alone[sizes[-1]], 0.0) / sizes[-1] / depth,
            prefill_per_token=prefill,
            replays=self._context.recurrent,
        )

    def _run(self, calls: Sequence[int], steady: SteadySize, sizes: Sequence[int]) -> float:
        seconds = 0.0
        for tokens in calls:
            if self._position + sizes[-1] > BLOCK:  # A new block would build the graph again.
                self._clear()
            seconds += self._call(steady.pick(sizes, tokens))
        return seconds

    def _deep(self, size: int) -> tuple[int, float, float]:
        """Fills the context, and returns its depth and the seconds of a prompt token and a call."""
        self._clear()
        chunk = CHUNK // 2
        chunks = self._context.size // chunk - 1
        prefill = min(self._call(chunk, rows=1) for _ in range(chunks)) / chunk
        deep = min(self._call(size) for _ in range(_COLD_CALLS + _WARM_CALLS))
        return chunks * chunk, prefill, deep

    def _call(self, size: int, rows: int = 0) -> float:
        # Different tokens, since a mixture of experts reads less for equal ones.
        places = range(self._position, self._position + size)
        tokens = [7919 * place % self._context.vocabulary for place in places]
        began = perf_counter()
        self._context.decode(tokens, self._position, rows or size)
        self._position += size
        return perf_counter() - began

    def _clear(self) -> None:
        self._context.clear()
        self._position = 0
