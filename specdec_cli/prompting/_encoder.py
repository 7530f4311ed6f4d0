"""From a conversation to the tokens that the model reads."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Protocol

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.prompting._literals import Literals
from specdec_cli.prompting._messages import Message
from specdec_cli.prompting._template import TemplateFailure, TemplateRefusal, render

_PROBE = "7305196284"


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
    def longest_piece(self) -> int: ...
    def encode(self, text: str, *, special: bool) -> list[int]: ...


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
        self._reporter = reporter
        self._context = context
        self._noticed: set[str] = set()

    def encode(
        self,
        messages: Sequence[Message],
        *,
        system: str | None,
        raw: bool,
        variables: Mapping[str, object],
    ) -> list[int]:
        if system is not None:
            messages = self._with_system(messages, system)
        if not raw and not self._template.strip():
            self._notice("The model has no chat template, so the prompt is used as with --raw.")
            raw = True
        if raw:
            segments = [(self._raw_text(messages), True)]
        else:
            segments = list(self._literals.segments(self._chat_text(messages, variables)))
        self._check_size(sum(len(text.encode()) for text, _ in segments))
        tokens = [
            token
            for text, special in segments
            if text
            for token in self._tokenizer.encode(text, special=special)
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
        if messages and messages[0]["role"] == "system":
            self._notice("--system replaces the system message that the conversation starts with.")
            messages = messages[1:]
        return [{"role": "system", "content": system}, *messages]

    def _raw_text(self, messages: Sequence[Message]) -> str:
        texts = [message["content"] for message in messages if message["content"]]
        if len(texts) > 1:
            self._notice("A raw prompt has no roles, so the messages are joined by blank lines.")
        return "\n\n".join(texts)

    def _chat_text(self, messages: Sequence[Message], variables: Mapping[str, object]) -> str:
        has_system = any(message["role"] == "system" for message in messages)
        fold = has_system and not self._shows_system(variables)
        text = self._render(_system_in_user_turns(messages) if fold else messages, variables)
        if not text.strip():
            raise TemplateFailure("wrote nothing for these messages.")
        if fold:
            self._notice("The chat template has no system role, so that text opens the user turn.")
        return text

    def _shows_system(self, variables: Mapping[str, object]) -> bool:
        """Some templates refuse a system message, and others drop it without a word."""
        probe = [{"role": "system", "content": _PROBE}, {"role": "user", "content": "Hello"}]
        try:
            return _PROBE in self._render(probe, variables)
        except TemplateRefusal:
            return False

    def _render(self, messages: Sequence[Message], variables: Mapping[str, object]) -> str:
        defaults = {
            "bos_token": self._tokenizer.bos_text,
            "eos_token": self._tokenizer.eos_text,
            "add_generation_prompt": True,
            "tools": None,
            "documents": None,
        }
        typed = self._literals.hide({**variables, "messages": list(messages)})
        return render(self._template, {**defaults, **typed})

    @cached_property
    def _literals(self) -> Literals:
        return Literals(self._tokenizer.control_tokens)

    def _check_size(self, size: int) -> None:
        if self._context is None or size <= self._context:
            return
        fewest = size // self._tokenizer.longest_piece
        if fewest > self._context:
            raise BadInput(
                f"The prompt has at least {fewest} tokens, and the context holds {self._context}. "
                "Shorten the prompt."
            )

    def _notice(self, text: str) -> None:
        """Once only: a benchmark encodes hundreds of prompts."""
        if text not in self._noticed:
            self._noticed.add(text)
            self._reporter.notice(text)


def _system_in_user_turns(messages: Sequence[Message]) -> list[Message]:
    folded = []
    waiting: list[str] = []
    for message in messages:
        if message["role"] == "system":
            waiting += filter(None, [message["content"]])
        elif message["role"] == "user":
            folded.append({**message, "content": "\n\n".join([*waiting, message["content"]])})
            waiting = []
        else:
            folded.append(message)
    if waiting:
        folded.append({"role": "user", "content": "\n\n".join(waiting)})
    return folded
