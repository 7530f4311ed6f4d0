"""The constraint on a whole answer: a free thought, then the content or calls of tools."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat._tool_calls import ToolCallForm
from specdec_cli.grammar._grammars import Grammar, serialised
from specdec_cli.grammar._matcher import Matcher
from specdec_cli.grammar._thought import AroundThought, Thought
from specdec_cli.grammar._vocabulary import Vocabulary, special_tokens


@dataclass(frozen=True)
class Demand:
    """What an answer may be. With both content and calls, the model chooses."""

    content: Grammar | None
    arguments: Mapping[str, Grammar]  # By the name of each tool that may be called.
    one_call: bool


class AnswerGrammar:
    def __init__(
        self,
        vocabulary: Vocabulary,
        demand: Demand,
        call_form: ToolCallForm,
        markers: ThoughtMarkers | None,
    ) -> None:
        self._vocabulary = vocabulary
        self._demand = demand
        self._call_form = call_form
        self._markers = markers
        self._special = special_tokens(vocabulary)

    def compile(self, start: int, *, may_think: bool) -> Matcher | AroundThought:
        """For an answer that begins at `start` in its history."""
        markers = self._markers
        if markers is None or not (may_think or markers.opened):
            return self._matcher("answer", start)
        before = None if markers.opened else self._matcher(f"{self._text(markers.open)} | answer")
        # Where a thought closes in several tokens, the first settles it and the rest is forced.
        closing = self._specials_in(markers.close)[:1]
        close = self._vocabulary.spelling(closing[0]).decode() if closing else markers.close
        padding = "" if markers.before_content else r"/\n{1,2}/?"
        after = self._matcher(f"{self._text(markers.close.partition(close)[2])} {padding} answer")
        others = self._specials_in(markers.open + markers.close + markers.before_content)
        barred = sorted({*self._vocabulary.ends, *others} - {*closing})
        thought = Thought(markers.open.encode() if before else b"", close.encode(), barred)
        return AroundThought(self._vocabulary, thought, start, before, after)

    def _matcher(self, first_rule: str, start: int = 0) -> Matcher:
        arguments = self._demand.arguments.values()
        parts = [{**each, "name": f"call{at}"} for at, each in enumerate(arguments)]
        if self._demand.content:
            parts.append({**self._demand.content, "name": "content"})
        choices = " | ".join(filter(None, [self._content(), self._calls()]))
        frame = {"lark_grammar": f"start: {first_rule}\nanswer: {choices}"}
        return Matcher.compile(self._vocabulary, serialised(frame, *parts), start)

    def _content(self) -> str:
        if not self._demand.content:
            return ""
        if not self._markers:
            return "@content"
        after = self._text(self._markers.after_content)
        return f"{self._text(self._markers.before_content)} @content {after and f'({after})?'}"

    def _calls(self) -> str:
        form = self._call_form
        choices = " | ".join(
            f"{self._text(form.opening(name))} @call{at}"
            for at, name in enumerate(self._demand.arguments)
        )
        call = choices and f"({choices}) {self._text(form.closing)}"
        if not call or self._demand.one_call or form.separator is None:
            return call
        return f"{call} ({self._text(form.separator)} {call})*"

    def _text(self, text: str) -> str:
        """In Lark, with the special tokens that it holds by their numbers."""
        items = []
        for token in self._specials_in(text):
            plain, _, text = text.partition(self._vocabulary.spelling(token).decode())
            items += [*_literals(plain), f"<[{token}]>"]
        return " ".join([*items, *_literals(text)])

    def _specials_in(self, text: str) -> list[int]:
        tokens = self._vocabulary.encode(text, special=True) if text else []
        return [token for token in tokens if token in self._special]


def _literals(text: str) -> list[str]:
    """Cut as JSON is. The lexer never goes back, so `{"name": ` in one piece would bar `{"a"`."""
    pieces = re.findall(r'"[^"]*"|[:,] |[^"{}]+|.', text)
    return [json.dumps(piece, ensure_ascii=False) for piece in pieces]
