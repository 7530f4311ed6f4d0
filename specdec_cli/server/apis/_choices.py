"""The replies of OpenAI's two completion APIs, which differ only inside a choice."""

from collections.abc import Iterator
from typing import ClassVar

from pydantic import StrictBool

from specdec_cli._validation import Fields
from specdec_cli.server._answers import Answer, Json
from specdec_cli.server._preparation import ApiRequest, Choices
from specdec_cli.server.apis._writer import Writer

_FINISH_REASONS = {"eos": "stop", "context": "length"}


class _StreamOptions(Fields):
    include_usage: StrictBool = False


class ChoicesRequest(ApiRequest):
    n: Choices = 1
    stream_options: _StreamOptions = _StreamOptions()


class ChoicesWriter(Writer):
    AFTER_END = b"data: [DONE]\n\n"
    OBJECT: ClassVar[str]
    CHUNK_OBJECT: ClassVar[str]
    NOTHING_MORE: ClassVar[Json]  # What the choice holds in the chunk with its finish reason.

    def choice(self, answer: Answer) -> Json:
        """Returns the fields of a whole answer's choice that differ between the two APIs."""
        raise NotImplementedError

    def whole(self, answers: list[Answer]) -> Json:
        choices = [self._finished(answer, self.choice(answer)) for answer in answers]
        reply = self._head(self.OBJECT) | {"choices": choices, "usage": _usage(answers)}
        return reply | self.extras(answers[0])

    def end(self, answers: list[Answer]) -> Iterator[Json]:
        for answer in answers:
            last = self.chunk(answer.index, self._finished(answer, self.NOTHING_MORE))
            yield last | self.extras(answer)
        if self._includes_usage:
            yield self._head(self.CHUNK_OBJECT) | {"choices": [], "usage": _usage(answers)}

    def chunk(self, index: int, fields: Json) -> Json:
        choice = {"index": index, "logprobs": None, "finish_reason": None} | fields
        usage = {"usage": None} if self._includes_usage else {}
        return self._head(self.CHUNK_OBJECT) | {"choices": [choice]} | usage

    @property
    def _includes_usage(self) -> bool:
        assert isinstance(self.prepared.body, ChoicesRequest)
        return self.prepared.body.stream_options.include_usage

    def _head(self, kind: str) -> Json:
        return {
            "id": self.id,
            "object": kind,
            "created": self.created,
            "model": self.model,
            "system_fingerprint": self.fingerprint,
        }

    def _finished(self, answer: Answer, fields: Json) -> Json:
        reason = _FINISH_REASONS.get(answer.finish, answer.finish)
        choice = {"index": answer.index, "logprobs": None, **fields, "finish_reason": reason}
        if self.prepared.choices > 1:
            extras = self.extras(answer)
            choice |= {key: extras[key] for key in ("seed", "tokens") if key in extras}
        return choice


def _usage(answers: list[Answer]) -> Json:
    totals = [answer.stats for answer in answers]
    prompt, written = len(answers[0].generation.prompt), sum(len(each.tokens) for each in totals)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": written,
        "total_tokens": prompt + written,
        "prompt_tokens_details": {"cached_tokens": totals[0].cached_tokens},
        "completion_tokens_details": {
            "reasoning_tokens": sum(answer.generation.reasoning_tokens for answer in answers),
            "accepted_prediction_tokens": sum(each.total.accepted for each in totals),
            "rejected_prediction_tokens": sum(each.total.rejected for each in totals),
        },
    }
