"""Builds a Lark grammar whose texts hold special tokens, and whose parts are other grammars."""

import json
import math
import re

from specdec_cli.grammar._grammars import Grammar, serialised
from specdec_cli.grammar._vocabulary import Vocabulary, special_tokens


class TooLarge(Exception):
    pass


class Lark:
    """Most methods return an expression for use in later rules. `room` is in characters."""

    def __init__(self, vocabulary: Vocabulary, room: float = math.inf) -> None:
        self._vocabulary, self._room = vocabulary, room
        self._special = special_tokens(vocabulary)
        self._rules: dict[str, str] = {}  # From each body to its name.
        self._parts: dict[str, Grammar] = {}

    def serialised(self, start: str) -> str:
        rules = [f"start: {start}", *(f"{name}: {body}" for body, name in self._rules.items())]
        return serialised({"lark_grammar": "\n".join(rules)}, *self._parts.values())

    def rule(self, body: str) -> str:
        self._use(body)
        return self._rules.setdefault(body, f"rule{len(self._rules)}")

    def terminal(self, body: str, *, lazy: bool = False) -> str:
        """A regular expression that the lexer reads in one piece: the longest, unless `lazy`."""
        self._use(body)
        name = self._rules.setdefault(body, f"TERMINAL{len(self._rules)}")
        if lazy:
            return self._rules.setdefault(name, f"rule{len(self._rules)}[lazy]").removesuffix(
                "[lazy]"
            )
        return name

    def part(self, grammar: Grammar) -> str:
        named = {**grammar, "name": f"part{len(self._parts)}"}
        self._use(text := json.dumps(grammar))
        return f"@{self._parts.setdefault(text, named)['name']}"

    def text(self, text: str) -> str:
        """A fixed text, whose special tokens stand by their numbers."""
        items = []
        for token in self.specials_in(text):
            plain, _, text = text.partition(self._vocabulary.spelling(token).decode())
            items += [*_literals(plain), f"<[{token}]>"]
        return " ".join([*items, *_literals(text)])

    def plain_start(self, text: str) -> str:
        """The text up to its first special token."""
        first = [self._vocabulary.spelling(token).decode() for token in self.specials_in(text)[:1]]
        return text.partition(first[0])[0] if first else text

    def specials_in(self, text: str) -> list[int]:
        tokens = self._vocabulary.encode(text, special=True) if text else []
        return [token for token in tokens if token in self._special]

    def _use(self, text: str) -> None:
        self._room -= len(text)
        if self._room < 0:
            raise TooLarge


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _literals(text: str) -> list[str]:
    """Cut as JSON is. The lexer never goes back, so `{"name": ` in one piece would bar `{"a"`."""
    return list(map(literal, re.findall(r'"[^"]*"|[:,] |[^"{}]+|.', text)))
