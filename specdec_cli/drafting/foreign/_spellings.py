"""A vocabulary by the bytes that its tokens spell."""

import bisect
import codecs
import functools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

import numpy as np

from specdec_cli.decoding._row import Tokens

_AT_ONCE = 1024  # Bytes. A tokenizer that alters text is asked again from where it does.
_REMEMBERED = 4096


class Tokenizer(Protocol):
    size: int
    eos_text: str

    @property
    def ends(self) -> Collection[int]: ...

    def spelling(self, token: int) -> bytes: ...

    def encode(self, *pieces: str, special: bool) -> list[int]:
        """SentencePiece puts its space only before the first piece."""


class Spellings:
    """Control tokens are spelled out, so `</think>` can pass from one vocabulary to another."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.of = [tokenizer.spelling(token) for token in range(tokenizer.size)]
        self.token_of = {text: token for token, text in enumerate(self.of) if text}
        # llama.cpp aborts on a byte that SentencePiece lacks, and `encode` may put 0 before a text.
        known = bytes(byte for byte in range(256) if bytes([byte]) in self.token_of)
        self._safe = re.compile(b"[%s]*" % re.escape(known) if 0 in known else b"")
        for byte in range(128):  # SentencePiece has a second token for these, which it never uses.
            self.token_of |= {self.of[token]: token for token in self._encode(bytes([byte]))}
        self._sorted = sorted(filter(None, self.token_of))
        self._sorted_tokens = np.array([self.token_of[text] for text in self._sorted], np.intp)
        self._longest = max(map(len, self._sorted))
        self._stand_in = b"?" if b"?" in self.token_of else min(self._sorted, key=len)
        self.ends = tokenizer.ends
        usual_end = self.token_of.get(tokenizer.eos_text.encode(), 0)
        self.end = usual_end if usual_end in self.ends else min(self.ends, default=usual_end)
        self.first = functools.lru_cache(_REMEMBERED)(self._first)

    def join(self, tokens: Iterable[int]) -> bytes:
        return b"".join(self.of[token] for token in tokens)

    def longer_than(self, text: bytes) -> Tokens:
        """The tokens that start with `text` and go on."""
        low = bisect.bisect_right(self._sorted, text)
        high = bisect.bisect_right(self._sorted, text + b"\xff" * self._longest, low)
        return self._sorted_tokens[low:high]

    def split(self, text: bytes) -> list[int]:
        """The usual tokens for bytes from the middle of a text, which may cut a character.

        Their spellings are as long as the text: a byte that no token spells becomes `?`.
        """
        tokens: list[int] = []
        at = 0
        while (start := at) < len(text):
            for token in self._encode(text[at : at + _AT_ONCE]):
                if not (self.of[token] and text.startswith(self.of[token], at)):
                    break
                tokens.append(token)
                at += len(self.of[token])
            if at == start:
                tokens.append(self._longest_at(text, at))
                at += len(self.of[tokens[-1]])
        return tokens

    def first_after(self, tokens: Sequence[int], text: bytes) -> int:
        """The token that `text` starts with, where `tokens` come just before it."""
        return self.first(text, self._unfinished(tokens) if is_within_character(text[0]) else b"")

    def may_grow(self, text: bytes, after: Sequence[int]) -> bool:
        """Whether more bytes could change the token that `text` starts with."""
        whole = self._unfinished(after) + text
        cuts_character = codecs.utf_8_decode(whole, "ignore")[1] < len(whole)
        return cuts_character or len(self.longer_than(text)) > 0

    def _unfinished(self, tokens: Sequence[int]) -> bytes:
        """The bytes of the last tokens, back to one that starts with a character."""
        text = b""
        for token in reversed(tokens):
            text = self.of[token] + text
            if text and not is_within_character(text[0]):
                break
        return text

    def _first(self, text: bytes, before: bytes = b"") -> int:
        if text.isascii() and text in self.token_of:
            return self.token_of[text]
        at = 0
        for token in self.split(before + text):
            if at == len(before):
                return token
            at += len(self.of[token])
        return self.split(text)[0]

    def _encode(self, text: bytes) -> list[int]:
        """The tokens for the start of `text`, as far as it has whole and known characters."""
        safe = self._safe.match(text)
        try:
            characters = safe[0].decode() if safe else ""
        except UnicodeDecodeError as error:
            characters = text[: error.start].decode()
        return self._tokenizer.encode("", characters, special=True) if characters else []

    def _longest_at(self, text: bytes, at: int) -> int:
        starts = (text[at:end] for end in range(min(at + self._longest, len(text)), at, -1))
        found = next(filter(self.token_of.__contains__, starts), None)
        return self.token_of[found or self._stand_in]


def is_within_character(byte: int) -> bool:
    return byte & 0xC0 == 0x80
