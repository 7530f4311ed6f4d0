"""The text side of a model: from messages to a prompt, and from its answer to a message."""

from collections.abc import Sequence
from functools import cached_property

from specdec_cli._reporter import Reporter
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.config._settings import Request
from specdec_cli.models.gguf._header import Header
from specdec_cli.prompting._answer import AnswerReader
from specdec_cli.prompting._encoder import PromptEncoder
from specdec_cli.prompting._messages import Message, unfinished_turn
from specdec_cli.prompting._thoughts import HARMONY, ThoughtMarkers, form_of, left_open
from specdec_cli.prompting._tool_calls import JSON, ToolCallForm, call_form_of

_LONGEST_MARKER = 40  # In tokens, where the vocabulary has to spell it out.


class Dialogue:
    def __init__(self, model: Header, tokenizer: Tokenizer, reporter: Reporter) -> None:
        self._tokenizer = tokenizer
        self._template = model.chat_template or ""
        self._encoder = PromptEncoder(
            tokenizer, model.chat_template, reporter, context=model.trained_context
        )

    def encode(self, messages: Sequence[Message], request: Request) -> list[int]:
        variables = dict(request.template_vars)
        if request.tools:
            variables["tools"] = list(request.tools)
        if request.reasoning == "off":
            variables["enable_thinking"] = False
        return self._encoder.encode(
            messages, system=request.system, raw=request.raw, variables=variables
        )

    def reader(
        self, prompt: Sequence[int], request: Request, messages: Sequence[Message] = ()
    ) -> AnswerReader:
        """For one answer to `prompt`. The `messages` tell whether it continues a turn."""
        raw = request.raw or not self._template.strip()
        begun = None if raw else unfinished_turn(messages)
        return AnswerReader(
            left_open(self._end_of(prompt)) or self._thought_form,
            () if request.tool_choice == "none" else request.tools,
            self.tool_call_form,
            begun=begun["content"] if begun else "",
            verbatim=raw or request.grammar is not None,
        )

    def thought_markers(self, prompt: Sequence[int]) -> ThoughtMarkers | None:
        """None if the answer to `prompt` starts with its content."""
        end, form = self._end_of(prompt), self._thought_form
        if opened := left_open(end):
            return opened
        if form is None:
            return None
        past_thought = form.before_content if form == HARMONY else form.close
        return None if end.rstrip().endswith(past_thought) else form

    @cached_property
    def tool_call_form(self) -> ToolCallForm:
        return call_form_of(self._template) or JSON

    @cached_property
    def _thought_form(self) -> ThoughtMarkers | None:
        tokenizer = self._tokenizer
        return form_of(self._template, tokenizer.control_tokens | tokenizer.user_defined_tokens)

    def _end_of(self, prompt: Sequence[int]) -> str:
        pieces = map(self._tokenizer.spelling, prompt[-_LONGEST_MARKER:])
        return b"".join(pieces).decode(errors="replace")
