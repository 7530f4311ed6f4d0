"""Keeps `<|im_end|>` in a user's text apart from the same words written by the template."""

import re
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

_MARKER = re.compile("<[|\N{FULLWIDTH VERTICAL LINE}].+>|<.+\\|>")
_TAG = re.compile(r"<.+>|\[.+\]")


def markers_among(user_defined: Iterable[str], template: str) -> list[str]:
    """The user-defined tokens that lay out turns. Others are words, indents or HTML tags."""
    return [
        text
        for text in user_defined
        if _MARKER.fullmatch(text) or (_TAG.fullmatch(text) and text in template)
    ]


class Literals:
    """Swaps the text of special tokens for stand-ins before rendering, and back afterwards."""

    def __init__(self, control_texts: Iterable[str], user_defined: Collection[str] = ()) -> None:
        # Longest first, which is how the tokenizer matches them.
        self._texts = sorted(filter(None, [*control_texts, *user_defined]), key=len, reverse=True)
        self._user_defined = frozenset(user_defined)
        self._special = re.compile(f"({'|'.join(map(re.escape, self._texts)) or '(?!)'})")
        # Digits pass unchanged through a template's `trim`, `upper` and `tojson`.
        prefix = f"{secrets.randbelow(10**18):018}"
        self._stand_ins = {text: f"{prefix}{index:07}" for index, text in enumerate(self._texts)}
        self._originals = {stand_in: text for text, stand_in in self._stand_ins.items()}
        self._stand_in = re.compile(f"({prefix}[0-9]{{7}})")

    def hide(self, value: Any, keep: Collection[str] = ()) -> Any:
        if isinstance(value, str):
            return self._special.sub(
                lambda match: match[0] if match[0] in keep else self._stand_ins[match[0]], value
            )
        if isinstance(value, Mapping):
            return {self.hide(str(key)): self.hide(inner, keep) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.hide(inner, keep) for inner in value]
        return value

    def found_in(self, text: str) -> list[str]:
        return self._special.findall(text)

    def segments(self, rendered: str) -> Iterator[tuple[list[str], bool]]:
        """The true text in runs of pieces, each run with whether to parse its control tokens.

        Runs end only beside special tokens, where the tokenizer cuts too.
        """
        trusted: list[str] = []
        for fragment in self._special.split(rendered):
            if self._stand_in.search(fragment):
                yield ["".join(trusted)], True
                yield self._pieces(fragment), False
                trusted.clear()
            else:
                trusted.append(fragment)
        yield ["".join(trusted)], True

    def _pieces(self, fragment: str) -> list[str]:
        """Nothing stops llama.cpp from finding a user-defined token but a cut through it."""
        pieces: list[list[str]] = [[]]
        for part in self._stand_in.split(fragment):
            text = self._originals.get(part, part)
            if text in self._user_defined:
                cut = next((at for at, letter in enumerate(text) if at and letter.isalnum()), 1)
                pieces[-1].append(text[:cut])
                pieces.append([text[cut:]])
            else:
                pieces[-1].append(text)
        return ["".join(piece) for piece in pieces]
