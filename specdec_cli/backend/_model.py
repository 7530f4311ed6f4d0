"""Logits for the end of one sequence, from its KV cache, its batch sizes and a shared runner."""

from collections.abc import Iterator, Sequence
from itertools import chain

from specdec_cli.backend._batch_sizes import BatchSizes
from specdec_cli.backend._kv_cache import KVCache
from specdec_cli.backend._prefill import Prefill
from specdec_cli.backend._runner import Call, Runner
from specdec_cli.backend._steady import DeviceCosts
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.decoding._sampling import Logits

_WORTH_BORROWING = 16  # Tokens. Fewer are computed sooner than they are looked for.


class LlamaModel:
    """It takes the next slot of the runner's context."""

    def __init__(
        self,
        runner: Runner,
        exact_sizes: Sequence[int] | None = None,
        *,
        batch_invariant: bool = False,
        device: DeviceCosts | None = None,
    ) -> None:
        self.runner, self.context = runner, runner.context
        self.cache = runner.new_cache(batch_invariant=batch_invariant)
        self.sizes = BatchSizes(self.context, exact_sizes, device)
        self.reserve = runner.reserve

    def start(self, prompt: Sequence[int]) -> tuple[Logits, float]:
        cache = self.cache
        self.runner.withdraw(cache)
        if not self.has_prefilled(prompt):
            self.borrow(prompt)
            prefill = Prefill(self.runner, cache, prompt)
            while prefill.left:
                prefill.queue()
                prefill.collect()
        assert cache.prefilled
        _, logits, seconds = cache.prefilled
        cache.rewind(len(prompt))
        self.sizes.restart()
        return logits, seconds

    def score(self, tokens: Sequence[int], guesses: Sequence[int], count: int) -> Iterator[Logits]:
        cache, sequence = self.cache, [*tokens, *guesses]
        first = len(sequence) - count
        self.runner.withdraw(cache)
        cache.rewind(min(shared_length(cache.tokens, sequence), first))
        if first - len(cache.tokens) > _WORTH_BORROWING:
            self.borrow(sequence[: first + 1])
        prefilled = cache.prefilled
        self.reserve(len(sequence))
        if prefilled and not cache.tokens:  # It could not move, so the same calls are made again.
            self.start(prefilled.prompt)
        self._catch_up(sequence, first, len(tokens))
        calls = self._calls(sequence, first, len(tokens))
        queued = chain([next(calls)], calls)  # The others wait until their rows are wanted.
        return (row for call, wanted in queued for row in self.runner.logits(call)[wanted])

    def has_prefilled(self, prompt: Sequence[int]) -> bool:
        return bool(self.cache.prefilled and self.cache.prefilled.prompt == list(prompt))

    def reusable(self, prompt: Sequence[int]) -> int:
        """How many of the prompt's tokens this sequence holds, or can borrow."""
        return self._best_cache(prompt)[1]

    def borrow(self, prompt: Sequence[int]) -> None:
        """Share the start of the prompt with another sequence, if that one holds more of it."""
        best, length = self._best_cache(prompt)
        if best is not self.cache:
            self.cache.share(best, length)

    def reset(self) -> None:
        self.runner.withdraw(self.cache)
        self.cache.reset()
        self.sizes.restart()

    def _best_cache(self, prompt: Sequence[int]) -> tuple[KVCache, int]:
        best, most = self.cache, self.cache.reusable(prompt)
        for other in self.runner.caches:
            if other is not self.cache and (length := other.reusable(prompt)) > most:
                best, most = other, length
        return best, most

    def _calls(self, sequence: list[int], first: int, certain: int) -> Iterator[tuple[Call, slice]]:
        """Queue one call after another, each with the slice of its rows from `first` on."""
        cache, sizes = self.cache, self.sizes
        done = len(cache.tokens)
        while done < len(sequence):
            cache.rewind(done)  # The call before may have ended in padding.
            real, size = sizes.for_scoring(done, len(sequence) - done)
            # llama.cpp cannot take back the first token of a call.
            if done <= certain < done + size and not (sizes.undoable and done < certain):
                cache.snapshots.take(done)
            unwanted = max(first - done, 0)
            skipped = 0 if sizes.asks_for_all_rows else min(unwanted, size - 1)
            padded = sequence[done : done + real] + [sequence[done + real - 1]] * (size - real)
            call = self.runner.queue(cache, padded, rows=size - skipped)
            yield call, slice(unwanted - skipped, real - skipped)
            done += real

    def _catch_up(self, sequence: list[int], first: int, certain: int) -> None:
        """Decode what lies before the first wanted row, unless it can share that row's call."""
        cache, runner = self.cache, self.runner
        if self.context.recurrent:
            # A call of its own moves the next snapshot forward, so replays do not pile up.
            end = min(first, certain)
        elif len(sequence) - len(cache.tokens) > self.context.largest_batch:
            end = first
        else:
            return
        any_size = cache.batch_invariant or not self.sizes.exact
        while (done := len(cache.tokens)) < end and (
            size := self.sizes.for_catching_up(done, end - done, any_size=any_size)
        ):
            runner.logits(
                runner.queue(cache, sequence[done : done + size], 1 if any_size else size)
            )
