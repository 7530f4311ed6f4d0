"""One job's events as an HTTP response, whole or streamed, until the client hangs up."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from specdec_cli.engine._generation import Generation
from specdec_cli.server._log import OUTCOME
from specdec_cli.server._preparation import Prepared
from specdec_cli.server._queue import Delta
from specdec_cli.server._refusals import Refusal, hung_up
from specdec_cli.server._replies import Json, Reply
from specdec_cli.server._service import Service

# Proxies and clients give up on a silent stream, and a queue or a long prompt can take minutes.
PING_SECONDS = 15.0
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold the chunks back.
]


class Exchange(Response):
    def __init__(self, service: Service, body: bytes, *, chat: bool) -> None:
        super().__init__()
        self._service = service
        self._job = service.submit(body, chat=chat)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watcher = asyncio.create_task(self._end_on_hang_up(receive))
        try:
            await self._respond(scope, receive, send)
        finally:
            watcher.cancel()
            self._service.queue.end(self._job, hung_up())

    async def _end_on_hang_up(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._service.queue.end(self._job, hung_up())

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        event = await self._job.events.get()
        if isinstance(event, Prepared):
            models = self._service.engine.models
            reply = Reply(event, models.files.target.name, models.kernels)
            if event.stream:
                return await _send_stream(self._server_sent_events(reply, scope), send)
            event = await self._job.events.get()
            if isinstance(event, Generation):
                scope[OUTCOME] = reply.summary(event)
                return await JSONResponse(reply.whole(event))(scope, receive, send)
        assert isinstance(event, Refusal)
        return await event(scope, receive, send)

    async def _server_sent_events(self, reply: Reply, scope: Scope) -> AsyncIterator[bytes]:
        yield _data(reply.first_chunks())
        while True:
            try:
                async with asyncio.timeout(PING_SECONDS):
                    event = await self._job.events.get()
            except TimeoutError:
                yield b": waiting\n\n"
                continue
            if isinstance(event, Delta):
                yield _data(reply.chunks(event))
            elif isinstance(event, Generation):
                scope[OUTCOME] = reply.summary(event)
                yield _data(reply.last_chunks(event)) + b"data: [DONE]\n\n"
                return
            else:
                assert isinstance(event, Refusal)
                scope[OUTCOME] = event.code
                yield _data([event.body()])
                return


async def _send_stream(pieces: AsyncIterator[bytes], send: Send) -> None:
    await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
    async for piece in pieces:
        if piece:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})


def _data(chunks: Iterable[Json]) -> bytes:
    """In ASCII, since some clients split lines at U+2028."""
    return "".join(
        f"data: {json.dumps(each, separators=(',', ':'))}\n\n" for each in chunks
    ).encode()
