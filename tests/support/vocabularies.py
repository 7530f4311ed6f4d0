"""A vocabulary in pure Python, for constraints without llama.cpp."""

import re

END = "<|end_of_turn|>"


class WordList:
    """Every byte, then the end token, the control tokens, the user-defined ones and the words."""

    def __init__(self, words=(), control=(), user_defined=()):
        named = [END, *control, *user_defined, *words]
        self.pieces = [*(bytes([byte]) for byte in range(256)), *map(str.encode, named)]
        self.size = len(self.pieces)
        self.ids = {piece: token for token, piece in enumerate(self.pieces)}
        self.ends = frozenset([256])
        self.control_tokens = {text: self.ids[text.encode()] for text in (END, *control)}
        self.user_defined_tokens = {text: self.ids[text.encode()] for text in user_defined}

    def spelling(self, token):
        return self.pieces[token]

    def encode(self, text, *, special=True):
        """The longest piece first."""
        known = [
            piece
            for piece in self.pieces[256:]
            if special or piece.decode() not in self.control_tokens
        ]
        pattern = b"|".join([*map(re.escape, sorted(known, key=len, reverse=True)), b"(?s:.)"])
        return [self.ids[piece] for piece in re.findall(pattern, text.encode())]
