"""Anthropic's Messages API."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from specdec_cli._validation import Fields, Items
from specdec_cli.chat._messages import Content, Message
from specdec_cli.config._body_values import Effort, Format, Values
from specdec_cli.config._settings import Request
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.server._answers import Answer, Json
from specdec_cli.server._preparation import ApiRequest, Prepared
from specdec_cli.server._refusals import TOO_LONG, Refusal
from specdec_cli.server.apis._history import FunctionTool, assistant_turn, offered
from specdec_cli.server.apis._writer import Block, BlockWriter, TokenCounter

# Some clients send a thought back only if it is signed. Nothing here checks the signature.
_SIGNATURE = "specdec"
_STOP_REASONS = {
    "eos": "end_turn",
    "stop": "stop_sequence",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "context": "model_context_window_exceeded",
}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}


class _Block(Fields):
    HARMLESS = frozenset({"cache_control", "signature", "caller"})


class _Text(_Block):
    type: Literal["text"]
    text: str

    def message(self) -> Message:
        return {"content": self.text}


class _Thought(_Block):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""

    def message(self) -> Message:
        return {"reasoning_content": self.thinking}


class _Call(_Block):
    type: Literal["tool_use"]
    id: str
    name: str
    input: dict[str, Any]

    def message(self) -> Message:
        return {"tool_calls": [{"id": self.id, "name": self.name, "arguments": self.input}]}


class _Result(_Block):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Content = ""
    is_error: bool = False

    def message(self) -> Message:
        # Templates have no place for the flag, so the text must say it.
        unsaid = self.is_error and not self.content.lower().startswith("error")
        text = f"Error: {self.content}" if unsaid else self.content
        return {"role": "tool", "tool_call_id": self.tool_use_id, "content": text}


def _as_blocks(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


_AnyBlock = Annotated[_Text | _Thought | _Call | _Result, Field(discriminator="type")]


class _Turn(Fields):
    role: Literal["user", "assistant", "system"]
    content: Annotated[Items[_AnyBlock], BeforeValidator(_as_blocks)]

    @model_validator(mode="after")
    def _blocks_fit_the_role(self) -> "_Turn":
        foreign = (_Result,) if self.role == "assistant" else (_Thought, _Call)
        for block in self.content:
            if isinstance(block, foreign):
                raise ValueError(f"has the role {self.role}, and cannot hold a {block.type} block.")
        return self

    def messages(self) -> Iterator[Message]:
        pieces = [block.message() for block in self.content]
        if self.role == "assistant":
            yield assistant_turn(pieces)
            return
        for are_results, run in groupby(pieces, lambda piece: "role" in piece):
            if are_results:
                yield from run
            else:
                yield {"role": self.role, "content": [piece["content"] for piece in run]}


class _Tool(FunctionTool):
    type: Literal["custom"] = "custom"  # The others run on Anthropic's side, or have its schemas.


class _Output(Fields):
    format: Format = Format(type="text")
    effort: Effort | None = None


class CountRequest(ApiRequest):
    MISPLACED = dict.fromkeys(
        ("prompt", "container", "mcp_servers", "logprobs", "top_logprobs", "n_probs"),
        "/v1/messages cannot honour {}. Leave that out.",
    )

    messages: Items[_Turn]
    tools: Items[_Tool] = []
    output_config: _Output = _Output()
    output_format: Format | None = None  # The beta's name for `output_config.format`.

    @classmethod
    def reshaped(cls, data: Any) -> Any:
        match data:
            case {"tool_choice": {"disable_parallel_tool_use": True}}:
                data = data | {"parallel_tool_calls": False}
        return data

    @cached_property
    def values(self) -> Values:
        values, output = super().values | offered(self.tools), self.output_config
        if (schema := (self.output_format or output.format).schema_) is not None:
            values["json_schema"] = schema
        if output.effort and values.get("reasoning") != "off":
            variables = values.get("template_vars", {})
            values["template_vars"] = {"reasoning_effort": output.effort} | variables
        return values

    def constraint_key(self) -> str | None:
        if self.output_format:
            return "output_format"
        has_schema = self.output_config.format.schema_ is not None
        return "output_config" if has_schema else super().constraint_key()

    def prepare(self, defaults: Request, files: ModelFiles) -> Prepared:
        messages = [message for turn in self.messages for message in turn.messages()]
        return self.conversation(messages, defaults, files)


class MessagesRequest(CountRequest):
    REQUIRED = ("max_tokens",)


class Messages(BlockWriter):
    REQUEST = MessagesRequest
    ID_PREFIX = "msg_"
    PING = b'event: ping\ndata: {"type":"ping"}\n\n'

    @staticmethod
    def error(refusal: Refusal) -> Json:
        opening = "prompt is too long: " if refusal.code == TOO_LONG else ""  # Clients look for it.
        kind = _ERROR_TYPES.get(refusal.status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": opening + refusal.message}}

    def whole(self, answers: list[Answer]) -> Json:
        [answer] = answers
        content = [_content(block) for block in self.blocks(answer)]
        fields = {"content": content, **_stop(answer), "usage": _usage(answer)}
        return self._message() | fields | self.extras(answer)

    def start(self) -> Iterator[Json]:
        yield {"type": "message_start", "message": self._message()}

    def opened(self, block: Block) -> Iterator[Json]:
        yield {
            "type": "content_block_start",
            "index": block.index,
            "content_block": _content(block),
        }

    def added(self, block: Block, text: str, logprobs: list[Json]) -> Iterator[Json]:
        deltas = {
            "reasoning": {"type": "thinking_delta", "thinking": text},
            "content": {"type": "text_delta", "text": text},
            "call": {"type": "input_json_delta", "partial_json": text},
        }
        yield {"type": "content_block_delta", "index": block.index, "delta": deltas[block.kind]}

    def closed(self, block: Block) -> Iterator[Json]:
        if block.kind == "reasoning":
            delta = {"type": "signature_delta", "signature": _SIGNATURE}
            yield {"type": "content_block_delta", "index": block.index, "delta": delta}
        yield {"type": "content_block_stop", "index": block.index}

    def end(self, answers: list[Answer]) -> Iterator[Json]:
        [answer] = answers
        yield from self.close()
        last = {"type": "message_delta", "delta": _stop(answer), "usage": _usage(answer)}
        yield last | self.extras(answer)
        yield {"type": "message_stop"}

    def _message(self) -> Json:
        return {
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": len(self.prepared.prompt), "output_tokens": 0},
        }


class CountTokens(TokenCounter):
    REQUEST = CountRequest
    error = staticmethod(Messages.error)


def _content(block: Block) -> Json:
    if block.kind == "call":
        arguments = json.loads(block.text or "{}")
        return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": arguments}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": block.text and _SIGNATURE}
    return {"type": "text", "text": block.text}


def _stop(answer: Answer) -> Json:
    stop = answer.generation.answer.stopped_at if answer.finish == "stop" else None
    return {"stop_reason": _STOP_REASONS[answer.finish], "stop_sequence": stop}


def _usage(answer: Answer) -> Json:
    cached = answer.stats.cached_tokens
    return {
        "input_tokens": len(answer.generation.prompt) - cached,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": len(answer.stats.tokens),
        "output_tokens_details": {"thinking_tokens": answer.generation.reasoning_tokens},
    }
