"""One job's events as an HTTP response, whole or streamed, until the client hangs up."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from specdec_cli.server._answers import Delta, Json, summary
from specdec_cli.server._log import OUTCOME
from specdec_cli.server._preparation import Prepared
from specdec_cli.server._refusals import Refusal, hung_up
from specdec_cli.server._service import Service
from specdec_cli.server.apis._writer import TokenCounter, Writer

# Proxies and clients give up on a silent stream, and a queue or a long prompt can take minutes.
PING_SECONDS = 10.0
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold the chunks back.
]


class Exchange(Response):
    def __init__(self, service: Service, api: type[Writer], body: bytes) -> None:
        super().__init__()
        self._service, self._api = service, api
        self._job = service.submit(api, body)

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
            service = self._service
            writer = self._api(event, service.files.target.name, service.fingerprint)
            if event.body.stream and not isinstance(writer, TokenCounter):
                return await _send_stream(self._server_sent_events(writer, scope), send)
            event = await self._job.events.get()
            if isinstance(event, list):
                scope[OUTCOME] = summary(writer.prepared, event)
                return await _whole(writer.whole(event))(scope, receive, send)
        assert isinstance(event, Refusal)
        return await event(scope, receive, send)

    async def _server_sent_events(self, writer: Writer, scope: Scope) -> AsyncIterator[bytes]:
        """The wait for a ping runs from the last bytes, since a delta may have nothing to show."""
        piece = _encoded(writer.start())
        while True:
            if piece:
                yield piece
            try:
                async with asyncio.timeout(PING_SECONDS):
                    piece = b""
                    while not piece and isinstance(event := await self._job.events.get(), Delta):
                        piece = _encoded(writer.delta(event))
            except TimeoutError:
                piece = writer.PING
            if not piece:
                break
        if isinstance(event, list):
            scope[OUTCOME] = summary(writer.prepared, event)
            yield _encoded(writer.end(event)) + writer.AFTER_END
        else:
            assert isinstance(event, Refusal)
            scope[OUTCOME] = event.code
            yield _encoded(writer.failure(event))


def _whole(reply: object) -> Response:
    """A tool's arguments may escape half of a character, which then stays escaped."""
    text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
    return Response(text.encode(errors="backslashreplace"), media_type="application/json")


async def _send_stream(pieces: AsyncIterator[bytes], send: Send) -> None:
    await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
    async for piece in pieces:
        await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})


def _encoded(events: Iterable[Json]) -> bytes:
    """In ASCII, since some clients split lines at U+2028. An event is named after its `type`."""
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "")
        + f"data: {json.dumps(event, separators=(',', ':'))}\n\n"
        for event in events
    ).encode()
