"""Conversations that have lost their slot, kept in memory in case they go on."""

from collections.abc import Sequence

import psutil

from specdec_cli.backend._cores import available_memory
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._saved import SavedState, tokens_to_move
from specdec_cli.decoding._prefix import shared_length

_SHARE_OF_MEMORY = 1 / 8
_SHARE_OF_FREE_MEMORY = 1 / 2
_MOST_CONVERSATIONS = 16
# A copy of the whole state is made only to save this many tokens, and this share of them.
FEWEST_TOKENS = 64
_WORTHWHILE_SHARE = 1 / 4


class PrefixCache:
    """The least recently used goes first."""

    def __init__(self) -> None:
        self._saved: list[SavedState] = []

    def keep(self, model: LlamaModel) -> None:
        """Copy the model's KV cache, which is about to be overwritten."""
        cache = model.cache
        if not cache.portable:
            return
        if not cache.trimmable:
            cache.drop_template_tail()
        tokens = cache.lasting
        elsewhere = [each.tokens for each in model.runner.caches if each is not cache]
        elsewhere += [each.tokens for each in self._saved]
        known = max((shared_length(each, tokens) for each in elsewhere), default=0)
        size = len(cache.tokens) * model.context.file.kv_bytes_per_token
        if not is_worth_keeping(len(tokens), known) or size > self._budget():
            return
        self._saved.append(cache.export())
        del self._saved[:-_MOST_CONVERSATIONS]
        budget = self._budget()
        while self._bytes > budget:
            del self._saved[0]

    def take(self, prompt: Sequence[int], model: LlamaModel) -> SavedState | None:
        """The state that saves the most of the prompt, if that beats what the model can reuse."""

        def serves(saved: SavedState) -> int:
            shared = model.cache.reusable_of(saved, prompt)
            return shared if saved.trimmable or shared == len(saved.tokens) else 0

        best = max(self._saved, key=serves, default=None)
        if not best or serves(best) < model.reusable(prompt) + tokens_to_move(len(best.tokens)):
            return None
        self._saved = [each for each in self._saved if each is not best]
        if is_worth_keeping(len(best.tokens), serves(best)):
            self._saved.append(best)  # The prompt shares only its start.
        return best

    def clear(self) -> None:
        self._saved.clear()

    @property
    def _bytes(self) -> int:
        return sum(each.data.size for each in self._saved)

    def _budget(self) -> float:
        free = available_memory() + self._bytes
        return min(_SHARE_OF_MEMORY * psutil.virtual_memory().total, _SHARE_OF_FREE_MEMORY * free)


def is_worth_keeping(length: int, known: int) -> bool:
    """Whether a text of `length` tokens adds enough to its first `known` ones."""
    return length - known >= max(FEWEST_TOKENS, _WORTHWHILE_SHARE * length)
