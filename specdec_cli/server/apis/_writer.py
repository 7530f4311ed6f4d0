"""What the writers of all APIs share. A writer turns one request's events into JSON."""

import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from specdec_cli.server._answers import Answer, Delta, Json
from specdec_cli.server._preparation import ApiRequest, Prepared
from specdec_cli.server._refusals import Refusal


class Writer:
    """A stream is `start`, then `delta` for each round, then `end` or `failure`."""

    REQUEST: ClassVar[type[ApiRequest]]
    ID_PREFIX: ClassVar[str] = ""
    PING: ClassVar[bytes] = b": waiting\n\n"
    AFTER_END: ClassVar[bytes] = b""

    def __init__(self, prepared: Prepared, model: str, fingerprint: str) -> None:
        self.prepared, self.model, self.fingerprint = prepared, model, fingerprint
        self.id, self.created = new_id(self.ID_PREFIX), int(time.time())

    @staticmethod
    def error(refusal: Refusal) -> Json:
        return refusal.body()

    def whole(self, answers: list[Answer]) -> Json | list[Json]:
        raise NotImplementedError

    def start(self) -> Iterable[Json]:
        return ()

    def delta(self, delta: Delta) -> Iterable[Json]:
        raise NotImplementedError

    def end(self, answers: list[Answer]) -> Iterable[Json]:
        raise NotImplementedError

    def failure(self, refusal: Refusal) -> Iterable[Json]:
        return [self.error(refusal)]

    def extras(self, answer: Answer) -> Json:
        """Returns what specdec adds to the reply of every API."""
        body = self.prepared.body
        tokens = {"tokens": answer.tokens} if body.return_tokens else {}
        seed = answer.generation.request.seed
        return {"seed": seed, "timings": answer.timings} | tokens | ignored_fields(body)


@dataclass
class Block:
    """A thought, a stretch of content, or a tool call."""

    index: int
    kind: str  # "reasoning", "content" or "call".
    name: str = ""
    call_id: str = ""
    text: str = ""  # Of a call, its arguments.
    logprobs: list[Json] = field(default_factory=list)
    broken: bool = False  # Whether it is a call that was cut off or malformed.


class BlockWriter(Writer):
    """For the APIs whose answer is a list of blocks, each of which is opened, filled and closed."""

    def __init__(self, prepared: Prepared, model: str, fingerprint: str) -> None:
        super().__init__(prepared, model, fingerprint)
        self._blocks: list[Block] = []
        self._open: Block | None = None

    def opened(self, block: Block) -> Iterable[Json]:
        raise NotImplementedError

    def added(self, block: Block, text: str, logprobs: list[Json]) -> Iterable[Json]:
        raise NotImplementedError

    def closed(self, block: Block) -> Iterable[Json]:
        raise NotImplementedError

    def delta(self, delta: Delta) -> Iterator[Json]:
        unsent = delta.logprobs
        for part in delta.parts:
            if part.kind in ("call_end", "call_broken"):
                self._blocks[-1].broken = part.kind == "call_broken"
                yield from self.close()
                continue
            kind = "call" if part.kind == "arguments" else part.kind
            if not self._open or self._open.kind != kind:
                yield from self.close()
                name = part.text if kind == "call" else ""
                self._open = Block(len(self._blocks), kind, name, part.id)
                self._blocks.append(self._open)
                yield from self.opened(self._open)
            if part.kind != "call":
                logprobs, unsent = (unsent, []) if kind == "content" else ([], unsent)
                self._open.text += part.text
                self._open.logprobs += logprobs
                yield from self.added(self._open, part.text, logprobs)

    def close(self) -> Iterable[Json]:
        block, self._open = self._open, None
        return self.closed(block) if block else ()

    def blocks(self, answer: Answer) -> list[Block]:
        """Returns the finished answer. A broken call is left out, since its text is content."""
        if not self.prepared.body.stream:
            for delta in answer.deltas:
                list(self.delta(delta))
        return [block for block in self._blocks if not block.broken]


class TokenCounter(Writer):
    """For a route that only counts the tokens of a prompt."""

    def whole(self, answers: list[Answer]) -> Json:
        return {"input_tokens": len(self.prepared.prompt)} | ignored_fields(self.prepared.body)


def ignored_fields(body: ApiRequest) -> Json:
    return {"ignored_fields": unknown} if (unknown := body.unknown) else {}


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)
