"""OpenAI's Responses API, without stored state: the client sends the history."""

from collections.abc import Iterator
from functools import cached_property
from itertools import count, groupby
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from specdec_cli._validation import Fields, Items
from specdec_cli.chat._messages import Content, Message
from specdec_cli.config._body_values import Format, Values
from specdec_cli.config._settings import Request
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.server._answers import Answer, Json
from specdec_cli.server._preparation import ApiRequest, Prepared
from specdec_cli.server._refusals import Refusal
from specdec_cli.server.apis._history import FunctionTool, assistant_turn, offered
from specdec_cli.server.apis._writer import Block, BlockWriter, TokenCounter

_LOGPROBS = "message.output_text.logprobs"
_ID_PREFIXES = {"reasoning": "rs", "content": "msg", "call": "fc"}
_EVENTS = {
    "reasoning": "reasoning_text",
    "content": "output_text",
    "call": "function_call_arguments",
}


class _Item(Fields):
    HARMLESS = frozenset({"id", "status", "phase"})


class _Message(_Item):
    type: Literal["message"]
    role: Literal["user", "assistant", "system", "developer"]
    content: Content

    def message(self) -> Message:
        return {"role": self.role, "content": self.content}


class _Reasoning(_Item):
    type: Literal["reasoning"]
    content: Content = ""
    summary: Content = ""

    def message(self) -> Message:
        return {"role": "assistant", "reasoning_content": self.content or self.summary}


class _Call(_Item):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str

    def message(self) -> Message:
        call = {"id": self.call_id, "name": self.name, "arguments": self.arguments}
        return {"role": "assistant", "tool_calls": [call]}


class _Result(_Item):
    type: Literal["function_call_output"]
    call_id: str
    output: Content

    def message(self) -> Message:
        return {"role": "tool", "tool_call_id": self.call_id, "content": self.output}


def _typed(item: object) -> object:
    return item | {"type": item.get("type") or "message"} if isinstance(item, dict) else item


def _as_items(value: object) -> object:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


_AnyItem = Annotated[
    _Message | _Reasoning | _Call | _Result, Field(discriminator="type"), BeforeValidator(_typed)
]


class _Tool(FunctionTool):
    type: Literal["function"]


class _Text(Fields):
    format: Format = Format(type="text")


class ResponsesRequest(ApiRequest):
    SOURCE = "input"
    MISPLACED = {
        "messages": "/v1/responses cannot use {}. Send the conversation as `input`.",
        **dict.fromkeys(
            ("previous_response_id", "conversation", "prompt", "background"),
            "specdec stores nothing, so it cannot use {}. Send the whole history as `input`.",
        ),
    }

    input: Annotated[Items[_AnyItem], BeforeValidator(_as_items)]
    instructions: str | None = None
    tools: Items[_Tool] = []
    text: _Text = _Text()
    include: Items[str] = []
    metadata: dict[str, Any] = {}

    @cached_property
    def values(self) -> Values:
        values = super().values | offered(self.tools)
        if self.instructions:
            values["system"] = self.instructions
        if self.text.format.schema_ is not None:
            values["json_schema"] = self.text.format.schema_
        if _LOGPROBS in self.include:
            values["logprobs"] = self.top_logprobs or 0
        return values

    @property
    def unknown(self) -> list[str]:
        return super().unknown + (["include"] if set(self.include) - {_LOGPROBS} else [])

    def constraint_key(self) -> str | None:
        return super().constraint_key() if self.text.format.schema_ is None else "text"

    def prepare(self, defaults: Request, files: ModelFiles) -> Prepared:
        messages: list[Message] = []
        pieces = (item.message() for item in self.input)
        for role, run in groupby(pieces, lambda piece: piece["role"]):
            turns = list(run)
            messages += [assistant_turn(turns)] if role == "assistant" else turns
        return self.conversation(messages, defaults, files)


class InputTokens(TokenCounter):
    REQUEST = ResponsesRequest

    def whole(self, answers: list[Answer]) -> Json:
        return {"object": "response.input_tokens"} | super().whole(answers)


class Responses(BlockWriter):
    REQUEST = ResponsesRequest
    ID_PREFIX = "resp_"

    def __init__(self, prepared: Prepared, model: str, fingerprint: str) -> None:
        super().__init__(prepared, model, fingerprint)
        self._numbers = count()
        self._cut_off = False  # Whether the answer has turned out to end at a limit.

    def whole(self, answers: list[Answer]) -> Json:
        [answer] = answers
        cut_off = answer.finish in ("length", "context")
        output = [self._item(block, "completed") for block in self.blocks(answer)]
        if cut_off and output and output[-1]["type"] != "function_call":
            output[-1]["status"] = "incomplete"
        return (
            self._response("incomplete" if cut_off else "completed")
            | {"output": output, "usage": _usage(answer)}
            | {"incomplete_details": {"reason": "max_output_tokens"} if cut_off else None}
            | self.extras(answer)
        )

    def start(self) -> Iterator[Json]:
        for name in ("created", "in_progress"):
            yield self._event(name, response=self._response("in_progress"))

    def opened(self, block: Block) -> Iterator[Json]:
        item = self._item(block, "in_progress")
        empty = item | {"content": []} if "content" in item else item
        yield self._event("output_item.added", output_index=block.index, item=empty)
        for part in item.get("content", ()):
            yield self._event("content_part.added", **self._place(block), part=part)

    def added(self, block: Block, text: str, logprobs: list[Json]) -> Iterator[Json]:
        fields = self._place(block) | ({"logprobs": logprobs} if block.kind == "content" else {})
        yield self._event(f"{_EVENTS[block.kind]}.delta", **fields, delta=text)

    def closed(self, block: Block) -> Iterator[Json]:
        item = self._item(block, "incomplete" if block.broken or self._cut_off else "completed")
        done: Json = {
            "reasoning": {"text": block.text},
            "content": {"text": block.text, "logprobs": block.logprobs},
            "call": {"name": block.name, "arguments": block.text},
        }
        yield self._event(f"{_EVENTS[block.kind]}.done", **self._place(block), **done[block.kind])
        for part in item.get("content", ()):
            yield self._event("content_part.done", **self._place(block), part=part)
        yield self._event("output_item.done", output_index=block.index, item=item)

    def end(self, answers: list[Answer]) -> Iterator[Json]:
        response = self.whole(answers)
        self._cut_off = response["status"] == "incomplete"
        yield from self.close()
        yield self._event(response["status"], response=response)

    def failure(self, refusal: Refusal) -> Iterator[Json]:
        """The reference has the error's fields at the top, and the client raises on `error`."""
        error = refusal.body()["error"]
        yield error | {"type": "error", "sequence_number": next(self._numbers), "error": error}
        cause = {"code": "server_error", "message": refusal.message}
        yield self._event("failed", response=self._response("failed") | {"error": cause})

    def _event(self, kind: str, /, **fields: object) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}

    def _place(self, block: Block) -> Json:
        place = {"item_id": self._id_of(block), "output_index": block.index}
        return place if block.kind == "call" else place | {"content_index": 0}

    def _id_of(self, block: Block) -> str:
        return f"{_ID_PREFIXES[block.kind]}_{self.id.removeprefix(self.ID_PREFIX)}{block.index}"

    def _item(self, block: Block, status: str) -> Json:
        item: Json = {"id": self._id_of(block), "status": status}
        if block.kind == "call":
            call = {"call_id": block.call_id, "name": block.name, "arguments": block.text}
            return item | {"type": "function_call"} | call
        part: Json = {"type": _EVENTS[block.kind], "text": block.text}
        if block.kind == "reasoning":
            return item | {"type": "reasoning", "summary": [], "content": [part]}
        part |= {"annotations": [], "logprobs": block.logprobs}
        return item | {"type": "message", "role": "assistant", "content": [part]}

    def _response(self, status: str) -> Json:
        body, request = self.prepared.body, self.prepared.request
        assert isinstance(body, ResponsesRequest)
        choice = request.tool_choice
        return {
            "id": self.id,
            "object": "response",
            "created_at": self.created,
            "status": status,
            "model": self.model,
            "output": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "instructions": body.instructions,
            "metadata": body.metadata,
            "store": False,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "max_output_tokens": request.max_tokens,
            "parallel_tool_calls": request.parallel_tool_calls,
            "tools": [_flat(tool) for tool in request.tools],
            "tool_choice": _flat(choice) if isinstance(choice, dict) else choice,
        }


def _flat(tool: Json) -> Json:
    return {"type": "function", **tool["function"]}


def _usage(answer: Answer) -> Json:
    prompt, written = len(answer.generation.prompt), len(answer.stats.tokens)
    cached = answer.stats.cached_tokens
    return {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": answer.generation.reasoning_tokens},
        "total_tokens": prompt + written,
    }
