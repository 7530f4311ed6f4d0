"""Top-k, top-p and min-p, with the result of sorting the whole vocabulary but not its cost."""

from dataclasses import dataclass

import numpy as np

from specdec_cli.decoding._row import ROUNDING, Flags, Floats, Row, Tokens

_HEAD_WEIGHT = 3e-5  # A real model's top-p rarely reaches tokens lighter than this.
_LARGEST_HEAD = 4096


@dataclass(frozen=True, slots=True)
class Filters:
    top_k: int
    top_p: float
    min_p: float

    def apply(self, row: Row) -> tuple[Tokens, Floats]:
        """Return the tokens that are kept, and their weights."""
        kept = self.apply_quickly(row) or self._among(row, row.counted)
        assert kept
        return kept

    def apply_quickly(self, row: Row) -> tuple[Tokens, Floats] | None:
        """Return the same, or None if that would mean weighing most of a large vocabulary."""
        if self.top_k:
            return self._among(row, row.above(row.floor_of_top(self.top_k)))
        if self.min_p and self.top_p == 1:
            return self._among(row, row.above(row.logit_of(self.min_p)))
        if not row.worth_sifting:
            return self._among(row, row.counted)
        if self.top_p == 1:
            return None
        head = row.above(row.logit_of(_HEAD_WEIGHT))
        if np.count_nonzero(head) > _LARGEST_HEAD:
            return None
        return self._among(row, head, rest=row.rough_weight(row.counted ^ head))

    def keeps(self, row: Row, token: int) -> bool | None:
        """Return whether top-p keeps a token, or None if float32 is too coarse to tell."""
        if self.top_p == 1:
            return True
        logit, goal = float(row.logits[token]), self.top_p * row.rough_total
        if row.rough_weight(row.above(logit)) < goal * (1 - 2 * ROUNDING):
            return True
        ahead = row.rough_weight(row.logits > logit + row.margin(logit))
        return False if ahead > goal * (1 + 2 * ROUNDING) else None

    def _among(self, row: Row, head: Flags, rest: float = 0.0) -> tuple[Tokens, Floats] | None:
        """Filter `head`. Return None if `rest`, the others' weight, is too rough to settle it."""
        tokens = np.flatnonzero(head)
        weights = row.weights(tokens)
        kept = weights >= self.min_p
        if self.top_k or self.top_p < 1:
            descending = np.sort(weights)[::-1][: self.top_k or None]
            mass = descending.cumsum()
            goal = self.top_p * (mass[-1] + rest)
            error = rest and ROUNDING * rest + 1e-10 * goal
            last = mass.searchsorted(goal - error)
            if last == len(mass) or mass[last] < goal + error:
                return None
            kept &= weights >= descending[last]
            # Of the tokens that tie for the last place, those with the lowest ids stay.
            if surplus := np.count_nonzero(weights >= descending[last]) - last - 1:
                kept[np.flatnonzero(weights == descending[last])[-surplus:]] = False
        return tokens[kept], weights[kept]
