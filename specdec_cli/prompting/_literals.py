"""Keeps `<|im_end|>` in a user's text apart from the same words written by the template."""

import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any


class Literals:
    """Swaps the text of control tokens for stand-ins before rendering, and back afterwards."""

    def __init__(self, control_texts: Iterable[str]) -> None:
        # Longest first, which is how the tokenizer matches them.
        self._texts = sorted(filter(None, control_texts), key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, self._texts)) or '(?!)'})")
        # Digits pass unchanged through a template's `trim`, `upper` and `tojson`.
        prefix = f"{secrets.randbelow(10**18):018}"
        self._stand_ins = {text: f"{prefix}{index:07}" for index, text in enumerate(self._texts)}
        self._originals = {stand_in: text for text, stand_in in self._stand_ins.items()}
        self._stand_in = re.compile(prefix + "[0-9]{7}")

    def hide(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._control.sub(lambda match: self._stand_ins[match[0]], value)
        if isinstance(value, Mapping):
            return {self.hide(str(key)): self.hide(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.hide(inner) for inner in value]
        return value

    def segments(self, rendered: str) -> Iterator[tuple[str, bool]]:
        """The true text, in parts, each with whether to parse its control tokens.

        Cuts fall only beside control tokens, where the tokenizer cuts too.
        """
        trusted: list[str] = []
        for fragment in self._control.split(rendered):
            if self._stand_in.search(fragment):
                yield "".join(trusted), True
                yield self._stand_in.sub(self._original, fragment), False
                trusted.clear()
            else:
                trusted.append(fragment)
        yield "".join(trusted), True

    def _original(self, match: re.Match[str]) -> str:
        return self._originals.get(match[0], match[0])
