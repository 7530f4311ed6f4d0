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

    @property
    def user_defined_tokens(self) -> Mapping[str, int]: ...

    def spelling(self, token: int) -> bytes: ...

    def encode(self, text: str, *, special: bool) -> list[int]: ...


def special_tokens(vocabulary: Vocabulary) -> set[int]:
    """Markers such as `<think>`. A grammar may name one, but its text never stands for one."""
    named = vocabulary.user_defined_tokens.items()
    tags = (token for text, token in named if text.startswith("<") and text.endswith(">"))
    return {*vocabulary.ends, *vocabulary.control_tokens.values(), *tags}


_built: weakref.WeakKeyDictionary[Vocabulary, llguidance.LLTokenizer] = weakref.WeakKeyDictionary()
_spelt: weakref.WeakKeyDictionary[Vocabulary, list[bytes]] = weakref.WeakKeyDictionary()


def tokenizer_for(vocabulary: Vocabulary) -> llguidance.LLTokenizer:
    if vocabulary not in _built:
        wrapped = llguidance.TokenizerWrapper(_Speller(vocabulary))
        _built[vocabulary] = llguidance.LLTokenizer(wrapped, eos_token=sorted(vocabulary.ends))
    return _built[vocabulary]


def overshooting(vocabulary: Vocabulary, marker: bytes, written: int) -> list[int]:
    """The tokens that would finish a marker, of which `written` bytes stand, and go on."""
    rest, spellings = marker[written:], enumerate(_spellings(vocabulary))
    if written:
        return [token for token, text in spellings if text.startswith(rest) and text != rest]
    return [token for token, text in spellings if text.find(marker, 0, -1) >= 0]


def _spellings(vocabulary: Vocabulary) -> list[bytes]:
    if vocabulary not in _spelt:
        _spelt[vocabulary] = list(map(vocabulary.spelling, range(vocabulary.size)))
    return _spelt[vocabulary]


class _Speller:
    """Spells forced text in the tokens that the model is used to, and adds nothing to it."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary: Vocabulary = weakref.proxy(vocabulary)
        self.eos_token_id = min(vocabulary.ends)
        special = special_tokens(vocabulary)
        self.tokens = list(_spellings(vocabulary))
        for token, text in enumerate(self.tokens):
            if token in special or not text:
                self.tokens[token] = _SPECIAL + (text or b"<[%d]>" % token)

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
