"""A GGUF's vocabulary, loaded without its weights."""

import ctypes
import functools
import os
import re
import threading
import weakref
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from specdec_cli._errors import BadInput
from specdec_cli.backend import _library
from specdec_cli.backend._library import llama

_ONLY_WHEN_SPECIAL = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
# llama.cpp splits most text with std::regex, which recurses for each character of a word, and
# takes quadratic time over white space. So long texts get a large stack, and longer runs are cut.
_FITS_ANY_STACK = 256
_STACK_BYTES = 128 * 2**20
_LONGEST_RUNS = {r"\S": 2**15, r"[\W_]": 2**12}
_stack_size_lock = threading.Lock()


class Tokenizer:
    def __init__(self, path: Path) -> None:
        _library.load()
        params = llama.llama_model_default_params()
        params.vocab_only = True
        model = _library.interruptible(
            lambda: llama.llama_model_load_from_file(os.fsencode(path), params)
        )
        if not model:
            raise BadInput(f"llama.cpp cannot read {path}: {_library.recent_errors()}")
        weakref.finalize(self, llama.llama_model_free, model).atexit = False
        self._vocab = llama.llama_model_get_vocab(model)
        if llama.llama_vocab_type(self._vocab) == llama.LLAMA_VOCAB_TYPE_NONE:
            raise BadInput(f"{path} has no tokenizer, so it cannot generate text.")
        self.size: int = llama.llama_vocab_n_tokens(self._vocab)
        self.bos = self._present(llama.llama_vocab_bos(self._vocab))
        self.adds_bos = self.bos is not None and bool(llama.llama_vocab_get_add_bos(self._vocab))
        eos = self._present(llama.llama_vocab_eos(self._vocab))
        self.bos_text = "" if self.bos is None else self._text(self.bos)
        self.eos_text = "" if eos is None else self._text(eos)

    def encode(self, *pieces: str, special: bool) -> list[int]:
        """Never adds BOS. With `special`, the texts of control tokens become those tokens.

        The pieces are one text, but no token reaches from one into the next.
        """

        def tokens() -> list[int]:
            first, *rest = (part for piece in pieces for part in _within_stack(piece))
            found = self._tokenize(first, special)
            for part in rest:
                found += self._tokenize_inside(part, special)
            return found

        return tokens() if max(map(len, pieces)) <= _FITS_ANY_STACK else _on_large_stack(tokens)

    def _tokenize_inside(self, text: str, special: bool) -> list[int]:
        """SentencePiece puts a space before a text, so a throwaway character goes first."""
        if b"".join(map(self.piece, self._tokenize("a", False))) == b" a":
            lead = self._tokenize("\0", False)
            found = self._tokenize("\0" + text, special)
            if found[: len(lead)] == lead:
                return found[len(lead) :]
        return self._tokenize(text, special)

    def _tokenize(self, text: str, special: bool) -> list[int]:
        data = text.encode()
        room = len(data) + 8
        while True:
            tokens = (llama.llama_token * room)()
            count = llama.llama_tokenize(self._vocab, data, len(data), tokens, room, False, special)
            if count >= 0:
                return list(tokens[:count])
            room = -count

    def piece(self, token: int, *, special: bool = False) -> bytes:
        """The token's bytes; none for a control token, unless `special`."""
        if self._present(token) is None:
            return b""
        room = 64
        while True:
            buffer = ctypes.create_string_buffer(room)
            length = llama.llama_token_to_piece(self._vocab, token, buffer, room, 0, special)
            if length >= 0:
                return buffer.raw[:length]
            room = -length

    def spelling(self, token: int) -> bytes:
        """The token as an answer shows it: `[THINK]` too, though it is a control token."""
        return self.piece(token, special=True)

    def label(self, token: int) -> str:
        return self.spelling(token).decode(errors="backslashreplace")

    @functools.cached_property
    def ends(self) -> frozenset[int]:
        """Every token that ends a generation."""
        is_end = functools.partial(llama.llama_vocab_is_eog, self._vocab)
        return frozenset(filter(is_end, range(self.size)))

    @functools.cached_property
    def infill_tokens(self) -> dict[str, int]:
        """The tokens for filling in the middle that the model has, by llama.cpp's short names."""
        names = ("pre", "suf", "mid", "rep", "sep")
        tokens = {name: getattr(llama, f"llama_vocab_fim_{name}")(self._vocab) for name in names}
        return {name: token for name, token in tokens.items() if self._present(token) is not None}

    @property
    def control_tokens(self) -> dict[str, int]:
        return self._named[0]

    @property
    def user_defined_tokens(self) -> dict[str, int]:
        """llama.cpp finds their texts even without `special`."""
        return self._named[1]

    @functools.cached_property
    def _named(self) -> tuple[dict[str, int], dict[str, int]]:
        control, user_defined = {}, {}
        for token in range(self.size):
            kind = llama.llama_vocab_get_attr(self._vocab, token)
            if kind & _ONLY_WHEN_SPECIAL:
                control[self._text(token)] = token
            elif kind & llama.LLAMA_TOKEN_ATTR_USER_DEFINED:
                user_defined[self._text(token)] = token
        return control, user_defined

    @functools.cached_property
    def longest_piece(self) -> int:
        """No token stands for more bytes than this."""
        return max(
            len(llama.llama_vocab_get_text(self._vocab, token)) for token in range(self.size)
        )

    def _text(self, token: int) -> str:
        return str(llama.llama_vocab_get_text(self._vocab, token).decode(errors="replace"))

    def _present(self, token: int) -> int | None:
        return token if 0 <= token < self.size else None


def _within_stack(text: str) -> list[str]:
    cuts = {
        cut
        for kind, longest in _LONGEST_RUNS.items()
        if len(text) > longest
        for run in re.finditer(f"(?<!{kind}){kind}{{{longest + 1},}}", text)
        for cut in range(run.start() + longest, run.end(), longest)
    }
    return [text[start:end] for start, end in pairwise([0, *sorted(cuts), len(text)])]


def _on_large_stack(call: Callable[[], list[int]]) -> list[int]:
    with _stack_size_lock:  # The setting is the whole process's.
        usual = threading.stack_size(_STACK_BYTES)
        try:
            return _library.interruptible(call)
        finally:
            threading.stack_size(usual)
