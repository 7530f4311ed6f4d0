"""The part of a long text that a draft reads: its opening, and as much of its end as pays."""

from collections.abc import Callable, Sequence

from specdec_cli.decoding._costs import Costs
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.drafting import _constants


def affordable_tail(target: Costs, draft: Costs) -> int:
    """How many tokens the draft prefills in the time of a few of the target's steps."""
    seconds = _constants.PREFILL_STEPS * target.by_size[1]
    return max(int(seconds / max(draft.prefill_per_token, 1e-6)), _constants.SHORTEST_TAIL)


class Excerpt:
    """The cut stays in place while the text grows, so that the draft's KV cache stays valid."""

    def __init__(self, tail: int, context: int) -> None:
        """`context` is the length that the draft was trained for."""
        self.longest = min(max(_constants.LONGEST_EXCERPT, 2 * tail), max(context, 64))
        self._tail = min(tail, self.longest // 2)
        self._opening = min(_constants.OPENING, self.longest // 8)
        self._skipped = 0

    def of(self, tokens: Sequence[int]) -> list[int]:
        return self._cut(tokens, self._skipped)

    def begin(self, prompt: Sequence[int], cached: Callable[[Sequence[int]], int]) -> None:
        """Take the cut that leaves the least to prefill, which may be an earlier turn's."""

        def uncached(skipped: int) -> int:
            excerpt = self._cut(prompt, skipped)
            return len(excerpt) - cached(excerpt)

        least = max(len(prompt) - self.longest, 0)
        cuts = range(self._fresh_cut(prompt), least - 1, -self._opening)
        self._skipped = min(cuts, key=uncached)

    def follow(self, tokens: Sequence[int], cached: list[int]) -> None:
        """Move the cut if the excerpt is too long, or if a new one is less to prefill."""
        excerpt, fresh = self.of(tokens), self._fresh_cut(tokens)
        uncached = len(excerpt) - shared_length(excerpt, cached)
        if len(excerpt) > self.longest or uncached > len(tokens) - fresh:
            self._skipped = fresh

    def _fresh_cut(self, tokens: Sequence[int]) -> int:
        """Cuts lie on a grid, so that a later turn can find the one that is cached."""
        return max((len(tokens) - self._tail) // self._opening - 1, 0) * self._opening

    def _cut(self, tokens: Sequence[int], skipped: int) -> list[int]:
        return [*tokens[: self._opening], *tokens[self._opening + skipped :]]
