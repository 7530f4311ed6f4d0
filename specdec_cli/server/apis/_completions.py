"""OpenAI's completions: a text is continued, or with `suffix` its middle is filled in."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import PlainValidator

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import Request
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.server._answers import Answer, Delta, Json
from specdec_cli.server._infill_prompt import InfillPrompt
from specdec_cli.server._preparation import CHAT_ONLY, Prepared, blaming
from specdec_cli.server.apis._choices import ChoicesRequest, ChoicesWriter


def _one_prompt(value: object) -> object:
    if isinstance(value, list) and isinstance(value[0], str | list):
        if len(value) > 1:
            raise ValueError("holds several prompts. Send a request for each.")
        value = value[0]
    is_tokens = isinstance(value, list) and all(type(token) is int for token in value)
    if not is_tokens and not isinstance(value, str):
        raise ValueError("should be some text, or a list of token ids.")
    return value


class CompletionRequest(ChoicesRequest):
    MISPLACED = CHAT_ONLY
    SOURCE = "prompt"

    prompt: Annotated[str | list[int], PlainValidator(_one_prompt)] = ""
    suffix: str = ""

    @classmethod
    def reshaped(cls, data: Any) -> Any:
        """Here a `logprobs` of 0 asks for those of the written tokens alone."""
        is_zero = type(data.get("logprobs")) is int and data["logprobs"] == 0
        return data | {"logprobs": True} if is_zero else data

    def prepare(self, defaults: Request, files: ModelFiles) -> Prepared:
        request, prompt, size = self.raw_request(defaults), self.prompt, files.tokenizer.size
        if isinstance(prompt, list) and not all(0 <= token < size for token in prompt):
            raise BadInput(f"`prompt` should hold token ids from 0 to {size - 1}.")
        if self.suffix:
            with blaming("suffix"):
                prompt = InfillPrompt(files).whole(prompt, self.suffix)
        elif not prompt:
            raise BadInput("`prompt` should be some text, or a list of token ids.")
        elif isinstance(prompt, str):
            prompt = files.encode([{"role": "user", "content": prompt}], request)
        return Prepared(self, prompt, request, choices=self.n)


class Completions(ChoicesWriter):
    REQUEST = CompletionRequest
    ID_PREFIX = "cmpl-"
    OBJECT = CHUNK_OBJECT = "text_completion"
    NOTHING_MORE = {"text": ""}

    def __init__(self, prepared: Prepared, model: str, fingerprint: str) -> None:
        super().__init__(prepared, model, fingerprint)
        self._written = Counter[int]()  # For each choice, the characters so far.

    def choice(self, answer: Answer) -> Json:
        return self._fields(answer.index, answer.text(), answer.logprobs)

    def delta(self, delta: Delta) -> Iterator[Json]:
        if text := delta.text():
            yield self.chunk(delta.choice, self._fields(delta.choice, text, delta.logprobs))

    def _fields(self, choice: int, text: str, entries: list[Json]) -> Json:
        if self.prepared.request.logprobs is None:
            return {"text": text}
        offsets = []
        for entry in entries:
            offsets.append(self._written[choice])
            # A character counts with its first byte, since a token may end inside of one.
            self._written[choice] += sum(byte & 0xC0 != 0x80 for byte in entry["bytes"])
        logprobs = {
            "tokens": [entry["token"] for entry in entries],
            "token_logprobs": [entry["logprob"] for entry in entries],
            "top_logprobs": [
                {each["token"]: each["logprob"] for each in [*entry["top_logprobs"], entry]}
                for entry in entries
            ],
            "text_offset": offsets,
        }
        return {"text": text, "logprobs": logprobs}
