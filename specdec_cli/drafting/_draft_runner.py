"""One sequence's calls to a draft model: their price, their timings and their latest logits."""

import time
from collections.abc import Callable, Sequence

from specdec_cli.decoding._costs import CostCurve
from specdec_cli.decoding._pausing import Pausing
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.decoding._protocols import Model
from specdec_cli.decoding._sampling import Logits
from specdec_cli.drafting._excerpt import Excerpt


class DraftRunner:
    """All tokens here are the draft's own. With an `excerpt`, the model sees only that."""

    def __init__(
        self,
        model: Model,
        curve: CostCurve,
        excerpt: Excerpt | None = None,
        cached: Sequence[int] = (),
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        """`cached` are the tokens in the model's KV cache."""
        self.curve = curve
        self._model, self._excerpt, self._clock = model, excerpt, clock
        self._cached = list(cached)
        self._rows: dict[int, Logits] = {}  # By how many tokens of `_cached` they follow.
        self._timed = False

    def prefill(self, prompt: Sequence[int]) -> None:
        self._cached = self._seen(prompt)
        self._model.start(self._cached)

    def begin_round(self, final: Sequence[int]) -> None:
        """No later call changes `final`, or asks for logits within it."""
        if self._excerpt:
            self._excerpt.follow(final, self._cached)
        length = len(self._seen(final))
        self._rows = {at: row for at, row in self._rows.items() if at >= length}
        self._timed = False

    def price(self, tokens: Sequence[int]) -> tuple[float, float]:
        """Seconds for one step, and for catching up with `tokens` first."""
        seen = self._seen(tokens)
        step = self.curve.seconds(1, len(seen))
        behind = len(seen) - shared_length(seen, self._cached)
        return step, self.curve.seconds(behind, len(seen)) - step if behind > 1 else 0.0

    def row_after(self, tokens: Sequence[int]) -> Logits | None:
        """The logits that follow `tokens`, if an earlier call gave them."""
        seen = self._seen(tokens)
        row = self._rows.get(len(seen))
        return row if row is not None and seen == self._cached[: len(seen)] else None

    def score(self, final: Sequence[int], rest: Sequence[int], count: int) -> Pausing[None]:
        """Compute the logits after each of the last `count` positions of `final + rest`."""
        seen = self._seen(final)
        sequence = [*seen, *rest]
        first = len(sequence) - count + 1
        kept = min(shared_length(sequence, self._cached), first - 1)
        began = self._clock()
        rows = self._model.score(seen, rest, count)
        yield
        self._cached = sequence
        self._rows = {at: row for at, row in self._rows.items() if at <= kept}
        self._rows |= {at: row.copy() for at, row in enumerate(rows, first)}
        if not self._timed:  # One timing a round is enough, and filtering it takes time.
            self.curve.observe(len(sequence) - kept, len(seen), self._clock() - began)
            self._timed = True

    def _seen(self, tokens: Sequence[int]) -> list[int]:
        return self._excerpt.of(tokens) if self._excerpt else list(tokens)
