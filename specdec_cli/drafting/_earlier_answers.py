"""This process's latest answers, in memory only, for lookup to guess from."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from specdec_cli.decoding._prefix import shared_length

_ANSWERS = 128
_COMPARED = 256  # Tokens at each end of a prompt.
_SEARCHED = 1024  # Tokens of earlier answers that one answer draws on.


class _Entry(NamedTuple):
    opening: list[int]
    ending: list[int]  # Backwards.
    answer: list[int]


class EarlierAnswers:
    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque(maxlen=_ANSWERS)

    def add(self, prompt: Sequence[int], answer: Sequence[int]) -> None:
        # The prompt's last token goes first, so that lookup finds an answer's opening sooner.
        self._entries.appendleft(_Entry(*_ends(prompt), [prompt[-1], *answer][:_SEARCHED]))

    def to_prompts_like(self, prompt: Sequence[int]) -> list[list[int]]:
        """The answers whose prompts start and end most like this one, or else the latest ones."""
        opening, ending = _ends(prompt)

        def likeness(entry: _Entry) -> int:
            return shared_length(entry.opening, opening) + shared_length(entry.ending, ending)

        answers, room = [], _SEARCHED
        for entry in sorted(self._entries, key=likeness, reverse=True):
            if room > 0:
                answers.append(entry.answer[:room])
                room -= len(entry.answer)
        return answers


def _ends(prompt: Sequence[int]) -> tuple[list[int], list[int]]:
    return list(prompt[:_COMPARED]), list(reversed(prompt[-_COMPARED:]))
