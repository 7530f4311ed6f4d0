"""From a conversation to the tokens that the model reads."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, dropwhile
from typing import Any, Protocol

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.chat._layout import Layout
from specdec_cli.chat._messages import Message

_USUAL_BYTES_A_TOKEN = 8  # At most. A longer text is counted before it is tokenized whole.
_COUNTED_AT_ONCE = 2**15
_ADDED_BY_A_CUT = 32  # Tokens, at most.


class PromptTooLong(BadInput):
    pass


class PromptTokenizer(Protocol):
    @property
    def bos(self) -> int | None: ...
    @property
    def adds_bos(self) -> bool: ...
    @property
    def bos_text(self) -> str: ...
    @property
    def eos_text(self) -> str: ...
    @property
    def control_tokens(self) -> Mapping[str, int]: ...
    @property
    def user_defined_tokens(self) -> Mapping[str, int]: ...
    @property
    def longest_piece(self) -> int: ...
    def encode(self, *pieces: str, special: bool) -> list[int]: ...


class PromptEncoder:
    """With `context`, a text that cannot fit that many tokens is refused before tokenizing."""

    def __init__(
        self,
        tokenizer: PromptTokenizer,
        template: str | None,
        reporter: Reporter,
        *,
        context: int | None = None,
    ) -> None:
        self._tokenizer = tokenizer
        self._template = template or ""
        self._context = context
        # Once only: a benchmark encodes hundreds of prompts.
        self.notice = lru_cache(maxsize=256)(reporter.notice)

    @cached_property
    def layout(self) -> Layout:
        tokenizer = self._tokenizer
        return Layout(
            self._template,
            tokenizer.control_tokens,
            tokenizer.user_defined_tokens,
            {"bos_token": tokenizer.bos_text, "eos_token": tokenizer.eos_text},
            self.notice,
        )

    def encode(
        self,
        messages: Sequence[Message],
        *,
        system: str | None,
        raw: bool,
        variables: Mapping[str, object],
        tools: Sequence[dict[str, Any]] = (),
        think: bool = True,
    ) -> list[int]:
        if system is not None:
            messages = self._with_system(messages, system)
        if not raw and not self._template.strip():
            self.notice("The model has no chat template, so the prompt is used as with --raw.")
            raw = True
        if raw:
            segments = [([self._raw_text(messages, tools)], True)]
        else:
            text = self.layout.text(messages, tools, variables, think=think)
            segments = list(self.layout.literals.segments(text))
        self._check_size(segments)
        tokens = [
            token
            for pieces, special in segments
            if any(pieces)
            for token in self._tokenizer.encode(*pieces, special=special)
        ]
        if not tokens:
            raise BadInput("The prompt has no tokens for this model. Give it some text.")
        bos = self._tokenizer.bos
        if bos is not None and self._tokenizer.adds_bos and tokens[0] != bos:
            tokens.insert(0, bos)
        return tokens

    def _with_system(self, messages: Sequence[Message], system: str) -> list[Message]:
        try:
            system.encode()
        except UnicodeEncodeError as error:
            raise BadInput("--system is not valid UTF-8. Set the terminal to UTF-8.") from error
        rest = list(dropwhile(lambda message: message["role"] == "system", messages))
        if any(message["content"] != system for message in messages[: len(messages) - len(rest)]):
            self.notice("--system replaces the system message that the conversation starts with.")
        return [{"role": "system", "content": system}, *rest]

    def _raw_text(self, messages: Sequence[Message], tools: Sequence[object]) -> str:
        texts = [message["content"] for message in messages if message["content"]]
        if len(texts) > 1:
            self.notice("A raw prompt has no roles, so the messages are joined by blank lines.")
        if tools or any("tool_calls" in message for message in messages):
            self.notice("A raw prompt has no place for tools or their calls: they are left out.")
        return "\n\n".join(texts)

    def _check_size(self, segments: Sequence[tuple[list[str], bool]]) -> None:
        texts = [("".join(pieces), special) for pieces, special in segments]
        size = sum(len(text.encode()) for text, _ in texts)
        if self._context is None or size <= self._context:
            return
        fewest = size // self._tokenizer.longest_piece
        if fewest <= self._context < size // _USUAL_BYTES_A_TOKEN:
            counts = (
                len(self._tokenizer.encode(text[at : at + _COUNTED_AT_ONCE], special=special))
                for text, special in texts
                for at in range(0, len(text), _COUNTED_AT_ONCE)
            )
            totals = accumulate(max(0, count - _ADDED_BY_A_CUT) for count in counts)
            fewest = next((total for total in totals if total > self._context), 0)
        if fewest > self._context:
            raise PromptTooLong(
                f"The prompt has at least {fewest} tokens, and the context holds {self._context}. "
                "Shorten the prompt."
            )
