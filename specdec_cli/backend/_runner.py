"""Runs the queued calls of a context's sequences in one pass, and finds them room."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from specdec_cli._errors import Cancelled, SpecdecError
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._hidden_states import HiddenStateConsumer
from specdec_cli.backend._kv_cache import KVCache
from specdec_cli.backend._saved import SavedState
from specdec_cli.backend._token_batch import Span
from specdec_cli.decoding._sampling import Logits

_GROWTH = 1.5
_RECENT_PASSES = 8
_RECALLED_TOKENS = 1024  # Of each sequence in a pass, for a draft's trimmed head.


@dataclass(eq=False)
class Call:
    cache: KVCache
    tokens: Sequence[int]
    rows: int  # How many of the last tokens give logits.
    outcome: Logits | SpecdecError | Cancelled | None = None


class Runner:
    """No sequence grows past `limit` tokens."""

    def __init__(self, context: Context, limit: int = 2**31) -> None:
        self.context = context
        self.caches: list[KVCache] = []
        self.consumer: HiddenStateConsumer | None = None
        self.evict: Callable[[], bool] = lambda: False  # Empties an idle cache, if there is one.
        self.usual_sharing = 1.0  # How many sequences were in its recent passes.
        # In a shared context, each sequence's guesses are given room before they are made.
        self._most_cells = (
            limit if context.slots == 1 else (limit + context.largest_batch) * context.slots
        )
        self._queued: dict[KVCache, Call] = {}
        self._recalled: list[int] | None = None

    def new_cache(self, *, batch_invariant: bool) -> KVCache:
        self.caches.append(KVCache(self.context, len(self.caches), batch_invariant=batch_invariant))
        return self.caches[-1]

    def feed(self, consumer: HiddenStateConsumer | None) -> None:
        """From now on, give it the hidden states of every call."""
        self.consumer = consumer
        self.context.output_hidden(consumer.wants if consumer else None)

    def queue(self, cache: KVCache, tokens: Sequence[int], rows: int) -> Call:
        self._queued[cache] = Call(cache, tokens, rows)
        return self._queued[cache]

    def withdraw(self, cache: KVCache) -> None:
        self._queued.pop(cache, None)

    def logits(self, call: Call) -> Logits:
        """Make the call if it is still queued. In a context for one, the next overwrites them."""
        if call.outcome is None:
            self.forward()
        if isinstance(call.outcome, Exception):
            raise call.outcome
        assert call.outcome is not None
        return call.outcome

    def forward(self) -> None:
        """Make all queued calls. A failure goes to each call that it struck."""
        calls, self._queued = list(self._queued.values()), {}
        for batch in self._batches(calls):
            self.usual_sharing += (len(batch) - self.usual_sharing) / _RECENT_PASSES
            try:
                self._run(batch)
            except (SpecdecError, Cancelled) as error:
                for call in batch:
                    call.outcome = error
                    call.cache.roll_back(len(call.cache.tokens))  # Half of it may be written.

    def reserve(self, cells: int, most: int = 2**31) -> None:
        """Grow the context to so many cells, and some to spare if they are within `most`."""
        if cells <= self.context.size:
            return
        size = max(cells, min(int(_GROWTH * self.context.size), self._most_cells, most))
        if self.context.slots == 1:
            self.caches[0].move_to_larger_context(size)
        else:
            self.context.resize_keeping_all(size)

    def evict_for(self, cells: int) -> int:
        """Empty idle caches until so many more cells fit. Return the size that is then needed."""
        context = self.context
        while context.used_cells + cells > context.size and self.evict():
            pass
        return context.used_cells + cells

    def restore(self, cache: KVCache, saved: SavedState) -> bool:
        cache.reset()
        cells = len(saved.tokens)
        self.reserve(cells if self.context.slots == 1 else self.evict_for(cells))
        return cache.restore(saved)

    def _batches(self, calls: list[Call]) -> Iterator[list[Call]]:
        batch: list[Call] = []
        tokens = rows = 0
        for call in calls:
            tokens, rows = tokens + len(call.tokens), rows + call.rows
            if batch and (tokens > CHUNK or rows > self.context.largest_batch):
                yield batch
                batch, tokens, rows = [], len(call.tokens), call.rows
            batch.append(call)
        if batch:
            yield batch

    def _run(self, batch: list[Call]) -> None:
        context = self.context
        self._recall([call.cache for call in batch])
        if context.slots == 1:
            (call,) = batch
            results = [context.decode(call.tokens, len(call.cache.tokens), call.rows)]
        else:
            self.reserve(self.evict_for(sum(len(call.tokens) for call in batch)))
            results = context.forward(
                [Span(c.cache.slot, c.tokens, len(c.cache.tokens), c.rows) for c in batch]
            )
        for call, logits in zip(batch, results, strict=True):
            call.cache.tokens += call.tokens
            call.outcome = logits if context.slots == 1 else context.fault(logits) or logits.copy()
            if self.consumer:
                self.consumer.consume(
                    call.cache.tokens, context.hidden(len(call.tokens), call.rows)
                )

    def _recall(self, caches: list[KVCache]) -> None:
        """A draft's trimmed head depends on the text, but sees only the tokens of each call."""
        native, cache = self.context.native, caches[0]
        if not (native and native.trims):
            return
        if len(caches) > 1:
            native.recall([token for each in caches for token in each.tokens[-_RECALLED_TOKENS:]])
            self._recalled = None
        # A cache has a new list of tokens whenever its cells came from elsewhere.
        elif self._recalled is not cache.tokens:
            native.recall(cache.tokens)
            self._recalled = cache.tokens
