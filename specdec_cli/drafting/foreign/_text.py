"""An answer's bytes, and the draft's tokens for them. A change tokenizes only the end again."""

import bisect
from collections.abc import Sequence

from specdec_cli.decoding._prefix import shared_length
from specdec_cli.drafting.foreign._spellings import Spellings, is_within_character

# How many tokens before a change may be tokenized otherwise because of it.
_REACH = 3
_LONGEST_CHARACTER = 4


class DraftText:
    """Offsets count the answer's bytes. `tokens` start with the draft's prompt."""

    def __init__(self, spellings: Spellings, prompt: Sequence[int]) -> None:
        self.tokens = list(prompt)
        self.spellings, self.prompt_length = spellings, len(prompt)
        self._bytes = bytearray()
        self._starts = [0]  # The offset of each of the answer's tokens, and of its end.
        # The text may end within a longer token, which would take the place of those from here on.
        self.settled = len(prompt)

    def __len__(self) -> int:
        return len(self._bytes)

    def since(self, offset: int) -> bytes:
        return bytes(self._bytes[offset:])

    def unsettled(self) -> bytes:
        return self.since(self._starts[self.settled - self.prompt_length])

    def tokens_before(self, offset: int) -> int:
        """How many tokens stay as they are, whatever is written from `offset` on."""
        index = max(bisect.bisect_right(self._starts, offset) - 1 - _REACH, 0)
        for _ in range(_LONGEST_CHARACTER - 1):
            if index and is_within_character(self._bytes[self._starts[index]]):
                index -= 1
        return self.prompt_length + index

    def write(self, offset: int, text: bytes) -> None:
        """Replace all from `offset` on with bytes that the draft did not choose."""
        unchanged = shared_length(list(self._bytes[offset:]), list(text))
        self._cut(self.tokens_before(offset + unchanged))
        self._bytes[offset:] = text
        kept = len(self.tokens)
        for token in self.spellings.split(self.since(self._starts[-1])):
            self._add(token)
        self._settle_from(max(len(self.tokens) - _REACH, kept))

    def keep_unsettled(self) -> None:
        """The first unsettled token is right as it stands."""
        self._settle_from(self.settled + 1)

    def extend(self, token: int) -> None:
        """Put the draft's choice in place of the unsettled tokens, if there are any."""
        self._cut(self.settled)
        self._bytes[self._starts[-1] :] = self.spellings.of[token]
        self._add(token)
        self.settled = len(self.tokens)

    def _settle_from(self, index: int) -> None:
        self.settled = index
        while self.settled < len(self.tokens):
            unsettled = self.unsettled()
            if (whole := self.spellings.token_of.get(unsettled)) is not None:
                self._cut(self.settled)  # A cut character may have been split into more.
                self._add(whole)
            if len(self.spellings.longer_than(unsettled)):
                return
            self.settled += 1

    def _cut(self, length: int) -> None:
        del self.tokens[length:], self._starts[length - self.prompt_length + 1 :]

    def _add(self, token: int) -> None:
        self.tokens.append(token)
        self._starts.append(self._starts[-1] + len(self.spellings.of[token]))
