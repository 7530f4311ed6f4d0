"""Measures a model: which batch widths give identical logits, and what each width costs."""

import hashlib
import random
import time
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from specdec_cli._reporter import Advance
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._model import LlamaModel
from specdec_cli.decoding._costs import Costs

# Attention works on the cache in blocks of 256 cells, and changes kernel with the second. From
# here narrow calls stay in the first block while wide ones reach the next, so that shows too.
DEPTH = 244
# A GPU divides its attention differently again once the cache is long.
FAR_DEPTH = DEPTH + 7 * 256
LONGEST_CONTEXT = FAR_DEPTH + CHUNK
_SHALLOW_DEPTH = 4
_EARLIER = 8  # So much sooner, even the widest call ends within the first block.
_LEAST_USEFUL_WIDTHS = 3

_Timings = dict[tuple[int, int], list[float]]  # Seconds for each call, by depth and width.


class Probe:
    """Decodes the same `span` tokens at each width.

    Rounding can hide a small difference in one row. It stays in the cache, though, and grows
    through every later row, so a whole span that agrees is no accident.
    """

    def __init__(self, context: Context, span: int, advance: Advance) -> None:
        generator = random.Random(0)
        # Real text is mostly of the first ids, and only then does a native draft trim its head.
        ids = context.vocabulary // 4 + 1 if context.native else context.vocabulary
        self._tokens = [generator.randrange(ids) for _ in range(FAR_DEPTH + 4 * span)]
        self._model = LlamaModel(context)
        self._span = span
        self._advance = advance
        self._seconds: _Timings = {}
        self._prefill_seconds = 0.0

    def exact_sets(
        self, widths: Sequence[int], most_padding: int, *, gpu: bool
    ) -> list[tuple[int, ...]]:
        """The useful sets of widths that agree, narrowest first."""
        # Most kernels that fail do so without a long prompt, which is the costly part.
        screened = widths[: most_padding + _LEAST_USEFUL_WIDTHS - 1]
        if not self._agreeing(screened, _SHALLOW_DEPTH, most_padding):
            return []
        if not gpu:
            return self._agreeing(widths, DEPTH, most_padding)
        far = self._agreeing(widths, FAR_DEPTH, most_padding)
        sets = [near for each in far for near in self._agreeing(each, DEPTH, most_padding)]
        for depth in (DEPTH - _EARLIER, FAR_DEPTH - _EARLIER):
            sets = [each for each in sets if self._matches_plain(each, depth)]
        return sorted(sets)

    def costs(self, widths: Sequence[int], *, sparse: bool = False) -> Costs:
        """Other widths are padded up to one of these or, if `sparse`, cost what lies between."""
        # A busy machine slows several calls in a row, so each width is timed in two passes.
        untimed = [width for width in widths if (DEPTH, width) not in self._seconds]
        for width in (*untimed, *widths):
            self._run(width, DEPTH, rows=width * max(4 // width, 1))
        deep = {width: min(self._seconds[DEPTH, width]) for width in widths}
        for narrow, wide in reversed(list(pairwise(widths))):
            # A wider call does no less work, though its shape may suit the kernel better.
            deep[narrow] = min(deep[narrow], 1.1 * deep[wide])
        middle = widths[len(widths) // 3]
        self._run(middle, _SHALLOW_DEPTH, rows=3 * middle)
        attention = min(self._seconds[DEPTH, middle]) - min(self._seconds[_SHALLOW_DEPTH, middle])
        rows = range(1, widths[-1] + 1)
        charged = rows if sparse else [min(w for w in widths if w >= count) for count in rows]
        seconds = np.interp(charged, widths, list(deep.values())).tolist()
        return Costs(
            by_width=dict(zip(rows, seconds, strict=True)),
            context=DEPTH,
            per_row_and_token=max(attention, 0.0) / middle / DEPTH,
            prefill_per_token=self._prefill_seconds / DEPTH,
            replays=self._model.context.recurrent,
        )

    def _agreeing(
        self, widths: Iterable[int], depth: int, most_padding: int
    ) -> list[tuple[int, ...]]:
        groups: dict[bytes, list[int]] = {}
        for width in widths:
            groups.setdefault(self._run(width, depth, self._span), []).append(width)
        return [
            tuple(group)
            for group in groups.values()
            if group[0] <= most_padding and len(group) >= _LEAST_USEFUL_WIDTHS
        ]

    def _matches_plain(self, widths: Sequence[int], depth: int) -> bool:
        """Widths can agree only because their calls happen to meet the next block alike."""
        batched = self._run(widths[-1], depth, self._span)
        self._model.start(self._tokens[:depth])
        self._model.exact_widths = widths[:1]
        digest = hashlib.sha256()
        for length in range(depth + 1, depth + 1 + self._span):
            digest.update(next(self._model.score(self._tokens[:length], [], 1)).data)
        return digest.digest() == batched

    def _run(self, width: int, depth: int, rows: int) -> bytes:
        """Decode `rows` tokens in calls of `width`; time the calls, and digest the logits."""
        _, prefill_seconds = self._model.start(self._tokens[:depth])
        if depth == DEPTH:
            self._prefill_seconds = prefill_seconds
        self._model.exact_widths = (width,)
        certain, guesses = self._tokens[: depth + 1], self._tokens[depth + 1 : depth + rows]
        digest = hashlib.sha256()
        began = time.perf_counter()
        for index, row in enumerate(self._model.score(certain, guesses, rows)):
            if index % width == 0:
                self._seconds.setdefault((depth, width), []).append(time.perf_counter() - began)
            digest.update(row.data)
            began = time.perf_counter()
        self._advance(1)
        return digest.digest()
