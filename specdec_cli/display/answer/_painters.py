"""The two ways to style an answer on a terminal: by who guessed each token, or for reading."""

from collections.abc import Callable, Sequence
from typing import Protocol

from specdec_cli.chat._answer import Part
from specdec_cli.decoding._records import TARGET, Round
from specdec_cli.display._console import inert, inert_line
from specdec_cli.display._palette import CODE_BLOCK, REJECTED, THOUGHT, origin_style
from specdec_cli.display.answer._styling import MarkdownStyler
from specdec_cli.display.answer._wrapping import Span


class Painter(Protocol):
    def paint(self, finished: Round, parts: Sequence[Part]) -> list[Span]: ...

    def finish(self) -> list[Span]:
        """Return the text that is still held back."""

    def legend(self) -> list[Span]: ...


class OriginPainter:
    """Shows the text as it was written, with each token in the colour of its origin."""

    def __init__(self, label: Callable[[int], str], *, explain: bool, coloured: bool) -> None:
        self._label, self._explain, self._coloured = label, explain, coloured
        self._origins = dict.fromkeys([TARGET])  # Those seen so far.

    def paint(self, finished: Round, parts: Sequence[Part]) -> list[Span]:
        self._origins.update(dict.fromkeys(finished.origins))
        spans = [
            (inert(text), origin_style(origin))
            for text, origin in zip(finished.texts, finished.origins, strict=True)
        ]
        if self._explain:
            wrong = finished.guesses[finished.accepted :]
            struck = inert_line("".join(self._label(guess.token) for guess in wrong))
            spans.insert(finished.accepted, (struck, REJECTED))
        return spans

    def finish(self) -> list[Span]:
        return []

    def legend(self) -> list[Span]:
        origins = self._origins if self._coloured else {}
        spans = [(f"■ {origin}  ", origin_style(origin)) for origin in origins]
        return [*spans, ("rejected", REJECTED)] if self._explain else spans


class ReadingPainter:
    """Shows thoughts dimmed and without their markers, and the content as styled Markdown."""

    def __init__(self, *, thoughts: bool, markdown: bool) -> None:
        self._shown = ("content", "reasoning") if thoughts else ("content",)
        self._markdown = MarkdownStyler() if markdown else None
        self._kind = ""  # Of the last part that was shown.

    def paint(self, finished: Round, parts: Sequence[Part]) -> list[Span]:
        spans: list[Span] = []
        for part in (part for part in parts if part.kind in self._shown):
            if part.kind != self._kind:
                spans += [*self.finish(), ("\n\n", "")] if self._kind else []
                spans += [("Thinking…\n", f"{THOUGHT} italic")] if part.kind == "reasoning" else []
                self._kind = part.kind
            text = inert(part.text)
            if part.kind == "reasoning":
                spans.append((text, THOUGHT))
            else:
                spans += self._markdown.push(text) if self._markdown else [(text, CODE_BLOCK)]
        return spans

    def finish(self) -> list[Span]:
        return self._markdown.push("", last=True) if self._markdown else []

    def legend(self) -> list[Span]:
        return []
