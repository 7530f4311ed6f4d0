"""The constraint on a whole answer: a free thought, then the content or calls of tools."""

from collections.abc import Mapping
from dataclasses import dataclass

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.families._family import Family
from specdec_cli.grammar._calls import forced_calls
from specdec_cli.grammar._grammars import Grammar
from specdec_cli.grammar._lark import Lark
from specdec_cli.grammar._matcher import Matcher
from specdec_cli.grammar._thought import AroundThought, Thought
from specdec_cli.grammar._vocabulary import Vocabulary


@dataclass(frozen=True)
class Demand:
    """What an answer may be. With both content and calls, the model chooses."""

    content: Grammar | None
    arguments: Mapping[str, Grammar]  # By the name of each tool that may be called.
    one_call: bool


class AnswerGrammar:
    def __init__(
        self, vocabulary: Vocabulary, demand: Demand, family: Family, markers: ThoughtMarkers | None
    ) -> None:
        self._vocabulary, self._markers = vocabulary, markers
        self._lark = lark = Lark(vocabulary)
        tools = demand.arguments
        choices = forced_calls(lark, vocabulary, family.calls, tools, one_call=demand.one_call)
        if demand.content:
            before = markers.before_content if markers else family.before_content
            after = lark.text(markers.after_content) if markers else ""
            content = f"{lark.text(before)} {lark.part(demand.content)} {after and f'({after})?'}"
            choices.insert(0, content)
        self._answer = lark.rule(" | ".join(choices))

    def compile(self, start: int, *, may_think: bool) -> Matcher | AroundThought:
        """The matcher for an answer that begins at `start` in its history."""
        markers, lark, answer = self._markers, self._lark, self._answer
        if markers is None or not (may_think or markers.opened):
            return self._matcher(answer, start)
        before = None if markers.opened else self._matcher(f"{lark.text(markers.open)} | {answer}")
        # Where a thought closes in several tokens, the first settles it and the rest is forced.
        closing = lark.specials_in(markers.close)[:1]
        close = self._vocabulary.spelling(closing[0]).decode() if closing else markers.close
        padding = "" if markers.before_content else r"/\n{1,2}/?"
        after = self._matcher(f"{lark.text(markers.close.partition(close)[2])} {padding} {answer}")
        others = lark.specials_in(markers.open + markers.close + markers.before_content)
        barred = sorted({*self._vocabulary.ends, *others} - {*closing})
        thought = Thought(markers.open.encode() if before else b"", close.encode(), barred)
        return AroundThought(self._vocabulary, thought, start, before, after)

    def _matcher(self, first_rule: str, start: int = 0) -> Matcher:
        return Matcher.compile(self._vocabulary, self._lark.serialised(first_rule), start)
