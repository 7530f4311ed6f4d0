"""The text side of a model: from messages to a prompt, and from its answer to a message."""

from collections.abc import Sequence

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.chat._answer import AnswerReader
from specdec_cli.chat._encoder import PromptEncoder
from specdec_cli.chat._history import as_written
from specdec_cli.chat._messages import Message, unfinished_turn
from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._table import left_open
from specdec_cli.config._settings import Request
from specdec_cli.decoding._stop_conditions import StopConditions
from specdec_cli.models.gguf._header import Header

_LONGEST_MARKER = 40  # In tokens, where the vocabulary has to spell it out.


class TemplatedPrompt(list[int]):
    """A prompt's tokens with their conversation, which a draft may lay out in its own way."""

    messages: Sequence[Message]
    request: Request


class Dialogue:
    def __init__(
        self, model: Header, tokenizer: Tokenizer, reporter: Reporter, context: int | None = None
    ) -> None:
        self._tokenizer = tokenizer
        self.has_template = bool((model.chat_template or "").strip())
        self._encoder = PromptEncoder(
            tokenizer, model.chat_template, reporter, context=context or model.trained_context
        )

    def encode(self, messages: Sequence[Message], request: Request) -> list[int]:
        forced = request.tool_choice not in ("auto", "none")
        constrained = forced or request.json_schema is not None or request.grammar is not None
        if constrained and self._begun(messages, request):
            raise BadInput(
                "The conversation ends in an assistant turn to be continued, but a schema, a "
                "grammar or a required tool call must hold from an answer's start. Drop that turn."
            )
        tokens = self._encoder.encode(
            messages,
            system=request.system,
            raw=request.raw,
            variables=request.template_vars,
            tools=() if request.tool_choice == "none" else request.tools,
            think=request.reasoning != "off",
        )
        if self._is_raw(request):
            return tokens
        prompt = TemplatedPrompt(tokens)
        prompt.messages, prompt.request = list(messages), request
        return prompt

    def reader(
        self, prompt: Sequence[int], request: Request, messages: Sequence[Message] = ()
    ) -> AnswerReader:
        """A reader of one answer to `prompt`. The `messages` tell whether it continues a turn."""
        begun, own = self._begun(messages, request), self._encoder.layout.thought_form
        opened = None if begun else left_open(self._end_of(prompt), own)
        return AnswerReader(
            opened or own,
            () if request.tool_choice == "none" else request.tools,
            self.family,
            begun=begun,
            verbatim=self._is_raw(request) or request.grammar is not None,
            lenient=request.json_schema is None and request.grammar is None,
            one_call=not request.parallel_tool_calls,
            stops=request.stop if request.stop_scope == "content" else (),
        )

    def stop_conditions(
        self, prompt: Sequence[int], request: Request, room: int, messages: Sequence[Message] = ()
    ) -> StopConditions:
        """When to end an answer that has `room` tokens of context left."""
        tokenizer, limit = self._tokenizer, request.max_tokens
        if request.stop_scope == "text" or not request.stop:
            return StopConditions(tokenizer.spelling, tokenizer.ends, request.stop, limit, room)
        reader = self.reader(prompt, request, messages)

        def is_stopped(text: str) -> bool:
            reader.push(text)
            return reader.stopped_at is not None

        return StopConditions(tokenizer.spelling, tokenizer.ends, (), limit, room, is_stopped)

    def thought_markers(self, prompt: Sequence[int]) -> ThoughtMarkers | None:
        """The markers of the answer's thought, or None if it must start with its content."""
        end, form = self._end_of(prompt), self._encoder.layout.thought_form
        if opened := left_open(end, form):
            return opened
        if form is None:
            return None
        past = (form.before_content, "" if form.separate_messages else form.close)
        return None if end.rstrip().endswith(tuple(filter(None, past))) else form

    @property
    def family(self) -> Family:
        return self._encoder.layout.family

    def notice(self, message: str) -> None:
        """Report a message about a request, once however many requests bring it."""
        self._encoder.notice(message)

    def _begun(self, messages: Sequence[Message], request: Request) -> str:
        turn = None if self._is_raw(request) else unfinished_turn(messages)
        return as_written(turn, self._encoder.layout.thought_form) if turn else ""

    def _is_raw(self, request: Request) -> bool:
        return request.raw or not self.has_template

    def _end_of(self, prompt: Sequence[int]) -> str:
        pieces = map(self._tokenizer.spelling, prompt[-_LONGEST_MARKER:])
        return b"".join(pieces).decode(errors="replace")
