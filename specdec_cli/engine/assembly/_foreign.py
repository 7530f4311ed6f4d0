"""What a draft with another tokenizer reads in place of the target's prompt."""

from collections.abc import Sequence
from contextlib import suppress

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.chat._messages import Message
from specdec_cli.drafting.foreign._spellings import Spellings
from specdec_cli.engine.assembly._dialogue import Dialogue, TemplatedPrompt
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.models.gguf._header import Header

_THINK_ALOUD = (
    "\n\nThink aloud first, in the first person: "
    "what does the user want, and how should I approach it?"
)


class Translator:
    def __init__(self, files: ModelFiles, target: Spellings, draft: Header) -> None:
        self._files, self._tokenizer = files, Tokenizer(draft.path)
        self.target, self.draft = target, Spellings(self._tokenizer)
        # What the draft's template leaves out can cost only speed, so the user is not told.
        self._dialogue = Dialogue(draft, self._tokenizer, SilentReporter())

    def prompt(self, prompt: Sequence[int]) -> list[int]:
        """The same conversation in the draft's own template, or else the same text."""
        if isinstance(prompt, TemplatedPrompt) and self._dialogue.has_template:
            with suppress(BadInput):
                return self._dialogue.encode(self._messages(prompt), prompt.request)
        if prompt[0] == self._files.tokenizer.bos:
            prompt = prompt[1:]
        tokens, bos = self.draft.split(self.target.join(prompt)), self._tokenizer.bos
        if bos is not None and self._tokenizer.adds_bos:
            return [bos, *tokens]
        return tokens or [self.draft.end]

    def _messages(self, prompt: TemplatedPrompt) -> Sequence[Message]:
        """A draft that never learned to think is asked to, where the target is about to."""
        *earlier, last = prompt.messages
        thinks = prompt.request.reasoning != "off" and self._files.dialogue.thought_markers(prompt)
        if thinks and last["role"] == "user" and not self._dialogue.thought_markers([]):
            return [*earlier, last | {"content": last["content"] + _THINK_ALOUD}]
        return prompt.messages
