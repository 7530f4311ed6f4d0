"""The text side of a model: from messages to a prompt, and from rounds to an answer."""

from collections.abc import Sequence

from specdec_cli._reporter import Reporter
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.config._settings import Request
from specdec_cli.models.gguf._header import Header
from specdec_cli.prompting._encoder import PromptEncoder
from specdec_cli.prompting._messages import Message


class Dialogue:
    def __init__(self, model: Header, tokenizer: Tokenizer, reporter: Reporter) -> None:
        self._encoder = PromptEncoder(
            tokenizer, model.chat_template, reporter, context=model.trained_context
        )

    def encode(self, messages: Sequence[Message], request: Request) -> list[int]:
        return self._encoder.encode(
            messages, system=request.system, raw=request.raw, variables=request.template_vars
        )
