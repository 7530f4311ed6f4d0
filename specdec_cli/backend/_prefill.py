"""Brings a KV cache to the end of a prompt, a piece at a time."""

import time
from collections.abc import Callable, Sequence

from specdec_cli.backend._context import CHUNK
from specdec_cli.backend._kv_cache import KVCache, Prefilled
from specdec_cli.backend._runner import Call, Runner
from specdec_cli.decoding._sampling import Logits


class Prefill:
    """Each piece is `queue`, the runner's pass, and `collect`.

    A cache that cannot be trimmed pauses at checkpoints, where a later prompt may part from this.
    """

    def __init__(
        self,
        runner: Runner,
        cache: KVCache,
        prompt: Sequence[int],
        at_checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        self.prompt = list(prompt)
        self._runner, self._cache, self._at_checkpoint = runner, cache, at_checkpoint
        self._began, self._checkpoints = time.perf_counter(), cache.checkpoints(prompt)
        self._call: Call | None = None
        self.computed = 0  # Tokens so far. The rest of those that are held were cached.
        runner.withdraw(cache)
        cache.prefilled = None
        cache.rewind(cache.reusable(prompt))
        runner.reserve(len(prompt))

    @property
    def done(self) -> int:
        return len(self._cache.tokens)

    @property
    def left(self) -> int:
        return len(self.prompt) - self.done

    def queue(self, most: int = CHUNK) -> None:
        """Only batch-invariant kernels allow pieces of less than a chunk."""
        done = self.done
        end = min(done + most, len(self.prompt), *(at for at in self._checkpoints if at > done))
        if end == len(self.prompt) and prefilled_twice(self._runner, self._cache, end):
            self._cache.snapshots.take(done)
        self._call = self._runner.queue(self._cache, self.prompt[done:end], rows=1)

    def collect(self) -> None:
        assert self._call
        cache, logits = self._cache, self._runner.logits(self._call)
        start, end = self.done - len(self._call.tokens), self.done
        self.computed += end - start
        if not self.left and prefilled_twice(self._runner, cache, end):
            logits = self._again_without_hidden_states(start)
        if start == cache.chunked == end - CHUNK:
            cache.chunked = end
        if end in self._checkpoints or not self.left:
            cache.snapshots.take(end, lasting=True)
        if end in self._checkpoints:
            self._at_checkpoint()
        if not self.left:
            seconds = time.perf_counter() - self._began
            cache.prefilled = Prefilled(self.prompt, logits[0].copy(), seconds)

    def _again_without_hidden_states(self, start: int) -> Logits:
        runner, consumer = self._runner, self._runner.consumer
        self._cache.roll_back(start)
        runner.feed(None)
        try:
            return runner.logits(runner.queue(self._cache, self.prompt[start:], rows=1))
        finally:
            runner.feed(consumer)


def prefilled_twice(runner: Runner, cache: KVCache, length: int) -> int:
    """How many of a prompt's last tokens run again, since hidden states would change the logits."""
    last_chunk = (length - 1) % CHUNK + 1
    widens = runner.consumer and runner.consumer.wants.widens
    return last_chunk if widens and last_chunk > 1 and not cache.batch_invariant else 0
