"""From the bytes on a connection to a JSON object, within limits on size, time and depth."""

import asyncio
import json
import re
from contextlib import suppress
from itertools import accumulate
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from specdec_cli._json import without_repeats
from specdec_cli.server._refusals import Refusal, hung_up, try_later

MAX_BYTES = 8 * 2**20
MAX_SECONDS = 30.0
MAX_NESTING = 64
MAX_VALUES = 500_000
MAX_ARRIVING_BYTES = 16 * MAX_BYTES
_DISCARDING_SECONDS = 5.0

# The closing quote is optional, or a text without one would be searched again from each `\"`.
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class BodyReader:
    """Reads bodies, and limits the bytes that are arriving on all connections together."""

    def __init__(self) -> None:
        self._arriving = 0

    async def read(self, request: Request) -> bytes:
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise Refusal(415, "compressed_body", "Send the body without Content-Encoding.")
        _check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(MAX_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._arriving += len(chunk)
                    _check_size(len(body))
                    if self._arriving > MAX_ARRIVING_BYTES:
                        raise try_later(429, "too_many_bodies", "Too much is arriving at once.")
        except TimeoutError:
            message = f"The body did not arrive within {MAX_SECONDS:g} seconds."
            raise Refusal(408, "slow_body", message, headers={"Connection": "close"}) from None
        except ClientDisconnect:
            raise hung_up() from None
        finally:
            self._arriving -= len(body)
        return bytes(body)


class DiscardUnread:
    """To close on a body that is still coming resets the connection, and loses the refusal."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread = True

        async def receiving() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def sending(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DISCARDING_SECONDS):
                        while unread:
                            await receiving()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receiving, sending)


def parse_body(data: bytes) -> dict[str, Any]:
    _check_shape(data)
    try:
        body = json.loads(data.decode("utf-8-sig"), object_pairs_hook=without_repeats)
    except ValueError as error:
        raise _invalid(f"The body is not valid JSON in UTF-8: {error}") from None
    if not isinstance(body, dict):
        raise _invalid('The body should be a JSON object, such as {"messages": [...]}.')
    for key, value in body.items():
        _check_writable(key, value)
    return body


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Refusal(413, "large_body", f"The body is over the limit of {MAX_BYTES >> 20} MiB.")


def _check_shape(data: bytes) -> None:
    """Checks size and depth before parsing, which takes 100 bytes for a pair of brackets."""
    bare, strings = _STRING.subn(b"", data, count=2 * MAX_VALUES)
    if strings == 2 * MAX_VALUES or sum(map(bare.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise _invalid(f"The body holds more than {MAX_VALUES:,} values.")
    # Beyond this many, some bracket closes what was never opened, and the parser stops there.
    brackets = bare.translate(None, _ALL_BUT_BRACKETS)[: 2 * MAX_VALUES]
    if max(accumulate(1 if each in b"[{" else -1 for each in brackets), default=0) > MAX_NESTING:
        raise _invalid(f"The body is nested more than {MAX_NESTING} levels deep.")


def _check_writable(key: str, value: object) -> None:
    """Python's parser lets NaN, infinities and lone surrogates through."""
    try:
        json.dumps([key, value], ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        raise _invalid(f"{key!a:.60} holds half of a character (a lone surrogate).") from None
    except ValueError:
        raise _invalid(f"{key!a:.60} holds a number that is not finite.") from None


def _invalid(message: str) -> Refusal:
    return Refusal(400, "invalid_body", message)
