"""OpenAI's chat completions."""

from collections.abc import Iterator
from typing import Any

from specdec_cli.config._settings import Request
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.server._answers import Answer, Delta, Json
from specdec_cli.server._preparation import Prepared
from specdec_cli.server.apis._choices import ChoicesRequest, ChoicesWriter


class ChatRequest(ChoicesRequest):
    MISPLACED = {
        "prompt": "/v1/chat/completions cannot use {}. Use /v1/completions.",
        # A client that sends these expects its calls back in a shape that OpenAI has retired.
        **dict.fromkeys(("functions", "function_call"), "Send `tools` and `tool_choice`, not {}."),
    }

    messages: Any = None  # They are checked as those of a file are.

    def prepare(self, defaults: Request, files: ModelFiles) -> Prepared:
        return self.conversation(self.messages, defaults, files, self.n)


class Chat(ChoicesWriter):
    REQUEST = ChatRequest
    ID_PREFIX = "chatcmpl-"
    OBJECT, CHUNK_OBJECT = "chat.completion", "chat.completion.chunk"
    NOTHING_MORE = {"delta": {}}

    def choice(self, answer: Answer) -> Json:
        message: Json = {"role": "assistant", "content": answer.text(), "refusal": None}
        if reasoning := answer.text("reasoning"):
            message["reasoning_content"] = reasoning
        if calls := answer.generation.answer.tool_calls:
            message |= {"content": message["content"] or None, "tool_calls": calls}
        return {"message": message} | self._logprobs(answer.logprobs)

    def start(self) -> Iterator[Json]:
        for index in range(self.prepared.choices):
            yield self.chunk(index, {"delta": {"role": "assistant", "content": ""}})

    def delta(self, delta: Delta) -> Iterator[Json]:
        unsent = delta.logprobs
        for part in delta.parts:
            fields: Json
            match part.kind:
                case "reasoning":
                    fields = {"delta": {"reasoning_content": part.text}}
                case "content":
                    fields, unsent = {"delta": {"content": part.text}} | self._logprobs(unsent), []
                case "call":
                    function = {"name": part.text, "arguments": ""}
                    fields = _call(part.index, id=part.id, type="function", function=function)
                case "arguments":
                    fields = _call(part.index, function={"arguments": part.text})
                case _:
                    continue
            yield self.chunk(delta.choice, fields)

    def _logprobs(self, entries: list[Json]) -> Json:
        wanted = self.prepared.request.logprobs is not None
        return {"logprobs": {"content": entries, "refusal": None}} if wanted else {}


def _call(index: int, **fields: object) -> Json:
    return {"delta": {"tool_calls": [{"index": index, **fields}]}}
