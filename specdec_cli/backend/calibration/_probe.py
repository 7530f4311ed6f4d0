"""Measures a model: which batch sizes give identical logits, and what each size costs."""

import hashlib
import random
import time
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from specdec_cli._reporter import Advance
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._kv_blocks import BLOCK
from specdec_cli.backend._saved import State
from specdec_cli.decoding._costs import Costs

Sizes = tuple[int, ...]  # Batch sizes, in rising order.

_FEWEST_USEFUL_SIZES = 3
# From here small calls stay in the first block of the KV cache while large ones reach the second,
# where attention changes kernel.
_CPU_DEPTH = BLOCK - 12
_BEFORE_EDGE = 56  # From this far, even the padding of the last call stays in the block.
_ACROSS_EDGE = (17, 23)  # From these two, no three sizes first cross the edge at the same rows.
_SHALLOW_DEPTH = 4
_FAR_EDGE = 8 * BLOCK  # A GPU divides its attention differently again once the cache is long.


def gpu_probe_context(window: int = 0) -> int:
    """Returns the context that the probe needs on a GPU, given any sliding window's length."""
    return _last_edge(window) + CHUNK


def _last_edge(window: int) -> int:
    return max(_FAR_EDGE, (window // BLOCK + 2) * BLOCK)


class Probe:
    """Decodes the same `span` tokens at each batch size, after prompts of several lengths.

    Rounding can hide a small difference in one row. It stays in the KV cache, though, and grows
    through every later row, so a whole span that agrees is no accident.
    """

    def __init__(self, context: Context, span: int, advance: Advance) -> None:
        generator = random.Random(0)
        # Real text is mostly of the first ids, and only then does a native draft trim its head.
        ids = context.vocabulary // 4 + 1 if context.native else context.vocabulary
        self._tokens = [generator.randrange(ids) for _ in range(context.size)]
        self._context, self._span, self._advance = context, span, advance
        self._depth = 0  # The length of the prompt in the KV cache.
        self._state: State | None = None  # A recurrent model's, after that prompt.
        self._seconds: dict[tuple[int, int], list[float]] = {}  # Of calls, by depth and size.
        self._prefill_seconds: dict[int, float] = {}  # By depth.

    @staticmethod
    def steps(sizes: Sequence[int], most_padding: int, *, gpu: bool) -> int:
        return (5 if gpu else 2) * len(sizes) + most_padding + 3

    def exact_sets_on_cpu(self, sizes: Sequence[int], most_padding: int) -> list[Sizes]:
        """Returns the useful sets of sizes that agree, even where a call crosses into a block."""
        return self._agreeing_at([_CPU_DEPTH], sizes, most_padding)

    def exact_sets_on_gpu(
        self, sizes: Sequence[int], most_padding: int, window: int
    ) -> list[Sizes]:
        """Returns the useful sets of sizes that agree within blocks, which a GPU's calls keep to.

        It looks at the first three blocks, and at two that lie past any sliding `window`.
        """
        last = _last_edge(window)
        depths = (BLOCK - _BEFORE_EDGE, BLOCK, 2 * BLOCK, last - _BEFORE_EDGE, last)
        sets = self._agreeing_at(depths, sizes, most_padding)
        if not self._context.recurrent:
            return sets
        # Where a plain step's padding must be replayed, calls cannot keep to blocks after all.
        for depth in (edge - before for edge in (BLOCK, last) for before in _ACROSS_EDGE):
            replayed = [each for each in sets if each[0] > max(self._context.largest_undoable, 1)]
            parts = [
                part for each in replayed for part in self._agreeing(each, depth, most_padding)
            ]
            sets = sorted({*sets} - {*replayed} | {*parts})
        return sets

    def costs(self, sizes: Sequence[int], *, sparse: bool = False) -> Costs:
        """Times `sizes`. Others are padded up to one of them or, if `sparse`, interpolated."""
        # A busy machine slows several calls in a row, so each size is timed in two passes.
        untimed = [size for size in sizes if (_CPU_DEPTH, size) not in self._seconds]
        for size in (*untimed, *sizes):
            self._run(size, _CPU_DEPTH, rows=size * max(4 // size, 1))
        deep = {size: min(self._seconds[_CPU_DEPTH, size]) for size in sizes}
        middle = sizes[len(sizes) // 3]
        self._run(middle, _SHALLOW_DEPTH, rows=3 * middle)
        attention = deep[middle] - min(self._seconds[_SHALLOW_DEPTH, middle])
        for smaller, larger in reversed(list(pairwise(sizes))):
            # A larger call does no less work, though its shape may suit the kernel better.
            deep[smaller] = min(deep[smaller], 1.1 * deep[larger])
        rows = range(1, sizes[-1] + 1)
        charged = rows if sparse else [min(s for s in sizes if s >= count) for count in rows]
        seconds = np.interp(charged, sizes, list(deep.values())).tolist()
        return Costs(
            by_size=dict(zip(rows, seconds, strict=True)),
            context=_CPU_DEPTH,
            per_row_and_token=max(attention, 0.0) / middle / _CPU_DEPTH,
            prefill_per_token=self._prefill_seconds[_CPU_DEPTH] / _CPU_DEPTH,
            replays=self._context.recurrent,
        )

    def _agreeing_at(
        self, depths: Iterable[int], sizes: Sequence[int], most_padding: int
    ) -> list[Sizes]:
        # Most kernels that fail do so without a long prompt, which is the costly part.
        screened = sizes[: most_padding + _FEWEST_USEFUL_SIZES - 1]
        if not self._agreeing(screened, _SHALLOW_DEPTH, most_padding):
            return []
        sets = [tuple(sizes)]
        for depth in depths:
            sets = [part for each in sets for part in self._agreeing(each, depth, most_padding)]
        return sorted(sets)

    def _agreeing(self, sizes: Iterable[int], depth: int, most_padding: int) -> list[Sizes]:
        groups: dict[bytes, list[int]] = {}
        for size in sizes:
            groups.setdefault(self._run(size, depth, self._span), []).append(size)
        return [
            tuple(group)
            for group in groups.values()
            if group[0] <= most_padding and len(group) >= _FEWEST_USEFUL_SIZES
        ]

    def _run(self, size: int, depth: int, rows: int) -> bytes:
        """Decodes `rows` tokens in timed calls of `size`, and returns the digest of the logits."""
        self._go_to(depth)
        digest, end = hashlib.sha256(), depth + rows
        for position in range(depth, end, size):
            tokens = self._tokens[position : min(position + size, end)]
            began = time.perf_counter()
            logits = self._context.decode(
                tokens + tokens[-1:] * (size - len(tokens)), position, size
            )
            self._seconds.setdefault((depth, size), []).append(time.perf_counter() - began)
            digest.update(logits[: len(tokens)].data)
        self._advance(1)
        return digest.digest()

    def _go_to(self, depth: int) -> None:
        """Leaves the first `depth` tokens in the KV cache, and nothing after them."""
        context = self._context
        kept = depth if depth == self._depth else min(self._depth, depth - 1) // CHUNK * CHUNK
        if not context.recurrent:
            went_back = context.trim(kept)
        else:
            state = self._state if kept == self._depth else None
            went_back = state is not None and context.restore(state, kept)
        if not went_back:
            context.clear()
            kept = 0
        if kept < depth:
            began = time.perf_counter()
            for start in range(kept, depth, CHUNK):
                context.decode(self._tokens[start : min(start + CHUNK, depth)], start, rows=1)
            self._prefill_seconds[depth] = time.perf_counter() - began
            self._depth, self._state = depth, context.save() if context.recurrent else None
