"""llama-server's /infill, with which editors complete code at the cursor."""

from collections.abc import Iterator
from functools import reduce
from typing import Annotated, Any

from pydantic import AliasChoices, Field

from specdec_cli._validation import Fields, Items
from specdec_cli.config._settings import Request
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.server._answers import Answer, Delta, Json
from specdec_cli.server._infill_prompt import InfillPrompt
from specdec_cli.server._preparation import CHAT_ONLY, ApiRequest, Choices, Cutoff, Prepared
from specdec_cli.server._refusals import TOO_LONG, Refusal
from specdec_cli.server.apis._writer import Writer

_STOP_TYPES = {"eos": "eos", "stop": "word"}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "unavailable_error",
    500: "server_error",
    503: "unavailable_error",
}


class _Chunk(Fields):
    HARMLESS = frozenset({"time"})

    filename: Annotated[str, Field(max_length=4096)] = "tmp"  # Only a label: no file is opened.
    text: str


class InfillRequest(ApiRequest):
    SOURCE = "input_prefix"
    REQUIRED = ("input_prefix", "input_suffix")
    MISPLACED = CHAT_ONLY
    # Editors name llama.cpp's samplers in every request, so here that is ignored and not refused.
    UNSUPPORTED = {key: idle for key, idle in ApiRequest.UNSUPPORTED.items() if key != "samplers"}

    input_prefix: str = ""
    input_suffix: str = ""
    input_extra: Items[_Chunk] = []
    prompt: str = ""  # The cursor's line, up to the cursor.
    n_cmpl: Choices = Field(1, validation_alias=AliasChoices("n_cmpl", "n"))
    n_indent: Annotated[int, Field(le=2**16)] = 0
    t_max_predict_ms: float = 0
    response_fields: Annotated[Items[str], Field(max_length=64)] = []
    _only_reads: bool = False

    @classmethod
    def read(cls, data: Any) -> "InfillRequest":
        """With an `n_predict` of 0, editors have the extra context cached ahead of need."""
        only_reads = data.get("n_predict") == 0
        body = super().read(data | {"n_predict": 1} if only_reads else data)
        body._only_reads = only_reads
        return body

    def prepare(self, defaults: Request, files: ModelFiles) -> Prepared:
        layout = InfillPrompt(files)
        chunks = [(chunk.filename, chunk.text) for chunk in self.input_extra]
        prompt = layout.windowed(self.input_prefix, self.prompt, self.input_suffix, chunks)
        seconds = max(self.t_max_predict_ms, 0) / 1000
        cutoff = Cutoff(max(self.n_indent, 0), seconds, at_once=self._only_reads)
        request = self.raw_request(defaults)
        return Prepared(self, prompt, request, None, self.n_cmpl, cutoff, layout.shortened)


class Infill(Writer):
    REQUEST = InfillRequest

    @staticmethod
    def error(refusal: Refusal) -> Json:
        usual = "exceed_context_size_error" if refusal.code == TOO_LONG else "invalid_request_error"
        own = {"code": refusal.status, "type": _ERROR_TYPES.get(refusal.status, usual)}
        return {"error": refusal.body()["error"] | own}

    def whole(self, answers: list[Answer]) -> Json | list[Json]:
        results = [self._result(each, each.text(), each.logprobs) for each in answers]
        return results if len(results) > 1 else results[0]

    def delta(self, delta: Delta) -> Iterator[Json]:
        piece = {"index": delta.choice, "content": delta.text(), "tokens": delta.tokens}
        yield piece | {"stop": False} | _probabilities(delta.logprobs)

    def end(self, answers: list[Answer]) -> Iterator[Json]:
        return (self._result(answer, "", []) for answer in answers)

    def _result(self, answer: Answer, content: str, logprobs: list[Json]) -> Json:
        body, prompt = self.prepared.body, self.prepared.prompt
        assert isinstance(body, InfillRequest)
        written = _spelled(answer, answer.tokens) if answer.finish == "stop" else ""
        stops = [stop for stop in self.prepared.request.stop if stop in written]
        result: Json = {
            "index": answer.index,
            "content": content,
            "stop": True,
            "stop_type": _STOP_TYPES.get(answer.finish, "limit"),
            "stopping_word": min(stops, key=written.find, default=""),
            "model": self.model,
            "tokens_predicted": len(answer.tokens),
            "tokens_evaluated": len(prompt),
            "tokens_cached": len(prompt) + max(len(answer.tokens) - 1, 0),
            "truncated": answer.finish == "context",
        }
        result |= _probabilities(logprobs) | self.extras(answer)
        if self.prepared.shortened:
            result["shortened_fields"] = self.prepared.shortened
        if not body.response_fields or "prompt" in body.response_fields:
            result["prompt"] = _spelled(answer, prompt)
        picked = {path: reduce(_inner, path.split("/"), result) for path in body.response_fields}
        return (
            {path: each for path, each in picked.items() if each is not None} if picked else result
        )


def _inner(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _probabilities(logprobs: list[Json]) -> Json:
    return {"completion_probabilities": logprobs} if logprobs else {}


def _spelled(answer: Answer, tokens: list[int]) -> str:
    spelling = answer.generation.engine.files.tokenizer.spelling
    return b"".join(map(spelling, tokens)).decode(errors="replace")
