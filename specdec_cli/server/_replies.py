"""An answer in OpenAI's shapes: one response, or the chunks of a stream."""

import secrets
import time
from collections.abc import Iterator
from typing import Any

from specdec_cli import __version__
from specdec_cli.engine._constraints import is_complete
from specdec_cli.engine._generation import Generation
from specdec_cli.server._preparation import Prepared
from specdec_cli.server._queue import Delta

Json = dict[str, Any]


class Reply:
    def __init__(self, prepared: Prepared, model: str, kernels: str) -> None:
        self._prepared = prepared
        self._shows_thoughts = prepared.request.reasoning != "hide"
        kind = "chat.completion.chunk" if prepared.stream else "chat.completion"
        self._head: Json = {
            "id": ("chatcmpl-" if prepared.chat else "cmpl-") + secrets.token_hex(12),
            "object": kind if prepared.chat else "text_completion",
            "created": int(time.time()),
            "model": model,
            "system_fingerprint": f"specdec-{__version__}-{kernels}",
        }

    def whole(self, done: Generation) -> Json:
        chat = self._prepared.chat
        choice = {"message": self._message(done)} if chat else {"text": done.stats.text}
        choices = [_choice(choice, self.finish_reason(done))]
        return self._head | {"choices": choices, "usage": _usage(done)} | self._extras(done)

    def first_chunks(self) -> Iterator[Json]:
        if self._prepared.chat:
            yield self._chunk({"role": "assistant", "content": ""})

    def chunks(self, delta: Delta) -> Iterator[Json]:
        if delta.reasoning and self._shows_thoughts:
            yield self._chunk({"reasoning_content": delta.reasoning})
        if delta.content:
            yield self._chunk({"content": delta.content})

    def last_chunks(self, done: Generation) -> Iterator[Json]:
        for index, call in enumerate(done.answer.tool_calls):
            yield self._chunk({"tool_calls": [{"index": index, **call}]})
        yield self._chunk({}, self.finish_reason(done)) | self._extras(done)
        if self._prepared.include_usage:
            yield self._chunk({}) | {"choices": [], "usage": _usage(done)}

    def finish_reason(self, done: Generation) -> str:
        reason = done.stats.finish_reason
        # A stop text can cut JSON short too, and "stop" would pass that off as whole.
        if reason in ("length", "context") or not is_complete(done.request, reason):
            return "length"
        return "tool_calls" if done.answer.tool_calls else "stop"

    def summary(self, done: Generation) -> str:
        """For the log."""
        stats, unknown = done.stats, len(self._prepared.ignored)
        return (
            f"{len(done.prompt)} prompt tokens ({stats.cached_tokens} cached), "
            f"{len(stats.tokens)} written at {stats.tokens_per_second:.1f}/s, "
            f"{stats.total.accepted} of {stats.total.drafted} guesses accepted, "
            f"{self.finish_reason(done)}"
        ) + (f"; unknown fields ignored: {unknown}" if unknown else "")

    def _message(self, done: Generation) -> Json:
        answer = done.answer
        message: Json = {"role": "assistant", "content": answer.content, "refusal": None}
        if answer.reasoning and self._shows_thoughts:
            message["reasoning_content"] = answer.reasoning
        if calls := answer.tool_calls:
            message |= {"content": answer.content or None, "tool_calls": calls}
        return message

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> Json:
        choice = {"delta": delta} if self._prepared.chat else {"text": delta.get("content", "")}
        usage = {"usage": None} if self._prepared.include_usage else {}
        return self._head | {"choices": [_choice(choice, finish_reason)]} | usage

    def _extras(self, done: Generation) -> Json:
        """What OpenAI has no field for. `timings` and `tokens` are named as in llama-server."""
        stats = done.stats
        timings = {
            "cache_n": stats.cached_tokens,
            "prompt_n": len(done.prompt) - stats.cached_tokens,
            "prompt_ms": 1000 * stats.prefill_seconds,
            "predicted_n": len(stats.tokens),
            "predicted_ms": 1000 * stats.decode_seconds,
            "predicted_per_second": stats.tokens_per_second,
            "draft_n": stats.total.drafted,
            "draft_n_accepted": stats.total.accepted,
        }
        tokens = {"tokens": stats.tokens} if self._prepared.return_tokens else {}
        ignored = {"ignored_fields": self._prepared.ignored} if self._prepared.ignored else {}
        return {"seed": done.request.seed, "timings": timings} | tokens | ignored


def _choice(fields: Json, finish_reason: str | None) -> Json:
    return {"index": 0, **fields, "logprobs": None, "finish_reason": finish_reason}


def _usage(done: Generation) -> Json:
    stats = done.stats
    return {
        "prompt_tokens": len(done.prompt),
        "completion_tokens": len(stats.tokens),
        "total_tokens": len(done.prompt) + len(stats.tokens),
        "prompt_tokens_details": {"cached_tokens": stats.cached_tokens},
        "completion_tokens_details": {
            "accepted_prediction_tokens": stats.total.accepted,
            "rejected_prediction_tokens": stats.total.rejected,
        },
    }
