"""Finds where the text so far has been seen before, at a constant cost per token."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

_INDEXED_LENGTHS = (1, 2, 3, 5, 8)
_INDEXED_ELSEWHERE = (2, 3, 5, 8)  # In another answer, a match of one token says next to nothing.
_LONGEST_COUNTED = 24
_SURE_LENGTH = 6  # A match this long means that a passage is being copied.
_WINDOW = 48  # How far on from such a passage to look for the place again after an edit.
_WINDOW_BONUS = 2
_REPLACEMENT_LENGTH = 5  # A swap recurs about as often as a match of this length holds.
_FORK_CONTEXT = 5  # Earlier answers fork where they go on differently after this many like tokens.
_GAP = -1


class Match(NamedTuple):
    tokens: list[int]  # What came next there.
    length: int  # How many tokens match, plus a bonus near the passage that was being copied.


class Lookup:
    """Searches a predicted text, earlier answers, the prompt and the output."""

    def __init__(self, predicted: Sequence[int] = ()) -> None:
        self._corpus = [_GAP]
        self._after: dict[tuple[int, ...], int] = {}
        for token in (*predicted, _GAP):
            self._append(token)
        self._offset = len(self._corpus)
        self._place = 1 if predicted else None
        self._tokens_astray = 0
        self._copied = 0  # Tokens in a row that followed the passage.
        self._replacements: dict[int, int] = {}  # Tokens swapped in a copy, as in a rename.
        self._places_after: dict[tuple[int, ...], list[int]] = {}  # In earlier answers.
        self._forks: set[int] = set()  # Such as a field's value. No match or guess crosses one.

    def include(self, answer: Sequence[int]) -> None:
        """Add an earlier answer, before the first `read`. The last one added is preferred."""
        for token in (*answer, _GAP):
            places = self._places_after.setdefault(tuple(self._corpus[-_FORK_CONTEXT:]), [])
            places.append(len(self._corpus))
            self._append(token, _INDEXED_ELSEWHERE)
            if places[0] in self._forks:
                self._forks.add(places[-1])
            elif self._corpus[places[0]] != token:
                self._forks.update(places)
        self._offset = len(self._corpus)

    def read(self, tokens: Sequence[int]) -> None:
        """Take in the tokens that are new. The first call brings the prompt."""
        known = len(self._corpus) - self._offset
        for token in tokens[known:]:
            self._append(token)
            if known:
                self._keep_place(token)

    def match(self, guesses: Sequence[int], limit: int) -> Match:
        """Up to `limit` tokens that may follow all that was read and then `guesses`."""
        length, position = self._search(guesses)
        if length >= _LONGEST_COUNTED:
            length = max(length, self._copied + len(guesses))
        end = min(self._forks.intersection(range(position, position + limit)) | {position + limit})
        following = list(takewhile(_GAP.__ne__, self._corpus[position:end]))
        if length >= _SURE_LENGTH and following:
            if following[0] in self._replacements:
                return Match([self._replacements[following[0]]], _REPLACEMENT_LENGTH)
            following = list(takewhile(lambda token: token not in self._replacements, following))
        return Match(following, length)

    def _append(self, token: int, lengths: Sequence[int] = _INDEXED_LENGTHS) -> None:
        end = len(self._corpus)
        if token != _GAP:
            for length in lengths:
                self._after[tuple(self._corpus[-length:])] = end
        self._corpus.append(token)

    def _keep_place(self, token: int) -> None:
        length, position = self._search(())
        following = self._place and not self._tokens_astray and self._corpus[self._place] == token
        self._copied = self._copied + 1 if following else 0
        if length >= _SURE_LENGTH:
            self._replacements.pop(token, None)  # This time it was copied as it stood.
            if self._tokens_astray == 1 and position - 2 == self._place:
                self._replacements[self._corpus[position - 2]] = self._corpus[-2]
            self._place, self._tokens_astray = position, 0
        elif self._place and following:
            self._place += 1
        else:
            self._tokens_astray += 1

    def _search(self, guesses: Sequence[int]) -> tuple[int, int]:
        corpus = self._corpus
        tail = (*corpus[-_LONGEST_COUNTED:], *guesses)[-_LONGEST_COUNTED:]
        # Equal scores go to the nearest place in the window, and else to the latest.
        best = (0, 0, 0)
        if self._place and self._tokens_astray < _WINDOW:
            window = range(self._place, min(self._place + _WINDOW, len(corpus)))
            replaced = self._place + 1 if self._tokens_astray == 1 and not guesses else None
            for at in window:
                if (corpus[at - 1] == tail[-1] or at == replaced) and corpus[at] != _GAP:
                    length = self._matching_across_a_swap(tail, at)
                    if length == len(tail):
                        return length + _WINDOW_BONUS, at
                    best = max(best, (length + _WINDOW_BONUS, window.stop - at, at))
        for hit in {self._after.get(tail[-length:]) for length in _INDEXED_LENGTHS}:
            if hit:
                best = max(best, (self._matching(tail, hit), 0, hit))
        return best[0], best[2]

    def _matching_across_a_swap(self, tail: Sequence[int], end: int) -> int:
        """Tokens before a swapped one count too, once a token after it matches."""
        after = self._matching(tail, end)
        if not after or end - after in self._forks:
            return after
        return after + self._matching(tail[: -after - 1], end - after - 1)

    def _matching(self, tail: Sequence[int], end: int) -> int:
        corpus, length = self._corpus, 0
        for token in reversed(tail):
            if length >= end or corpus[end - 1 - length] != token or end - length in self._forks:
                break
            length += 1
        return length
