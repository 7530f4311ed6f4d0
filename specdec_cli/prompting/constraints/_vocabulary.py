"""A model's vocabulary as llguidance needs it. That takes a second, so it is kept."""

import functools
import weakref
from collections.abc import Collection, Mapping
from typing import Protocol

import llguidance

_SPECIAL = b"\xff"  # How llguidance marks a token that no text can stand for.


class Vocabulary(Protocol):
    size: int

    @property
    def ends(self) -> Collection[int]: ...

    @property
    def control_tokens(self) -> Mapping[str, int]: ...

    def piece(self, token: int, *, special: bool = False) -> bytes: ...

    def encode(self, text: str, *, special: bool) -> list[int]: ...


_built: weakref.WeakKeyDictionary[Vocabulary, llguidance.LLTokenizer] = weakref.WeakKeyDictionary()


def tokenizer_for(vocabulary: Vocabulary) -> llguidance.LLTokenizer:
    if vocabulary not in _built:
        wrapped = llguidance.TokenizerWrapper(_Speller(vocabulary))
        _built[vocabulary] = llguidance.LLTokenizer(wrapped, eos_token=sorted(vocabulary.ends))
    return _built[vocabulary]


class _Speller:
    """Spells forced text in the tokens that the model is used to, and adds nothing to it."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary: Vocabulary = weakref.proxy(vocabulary)
        ends = vocabulary.ends
        self.eos_token_id = min(ends)
        self.tokens = [
            (token not in ends and vocabulary.piece(token))
            or _SPECIAL + (vocabulary.piece(token, special=True) or b"<[%d]>" % token)
            for token in range(vocabulary.size)
        ]

    def __call__(self, text: bytes) -> list[int]:
        # SentencePiece puts a space before a text. A line break in front takes that space away.
        for lead in ("", "\n"):
            tokens = self._vocabulary.encode(lead + text.decode(errors="ignore"), special=False)
            start, length = len(tokens), 0
            while start and length < len(text):
                start -= 1
                length += len(self.tokens[tokens[start]])
            if b"".join(self.tokens[token] for token in tokens[start:]) == text:
                return tokens[start:]
        return self._longest_first(text)

    def _longest_first(self, text: bytes) -> list[int]:
        tokens = []
        while length := next((n for n in range(32, 0, -1) if text[:n] in self._by_piece), 0):
            tokens.append(self._by_piece[text[:length]])
            text = text[length:]
        return tokens

    @functools.cached_property
    def _by_piece(self) -> dict[bytes, int]:
        return {piece: token for token, piece in enumerate(self.tokens)}
