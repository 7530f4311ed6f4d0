"""Who may ask: the Host that is named, the web page that asks, and the API key."""

import hashlib
import hmac
import ipaddress
import re
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from specdec_cli._errors import BadInput
from specdec_cli.server._refusals import Refusal

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d*)?")
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+")
_OPEN_PATHS = ("/health", "/v1/health")


@dataclass(frozen=True)
class Access:
    """`hosts` are the names that are answered beside loopback's. With None, any is."""

    hosts: frozenset[str] | None = frozenset()
    origins: frozenset[str] = frozenset()
    api_key: str | None = None

    def __post_init__(self) -> None:
        if self.api_key is not None and not re.fullmatch(r"[!-~]+", self.api_key):
            raise BadInput("--api-key should be one or more ASCII characters, without spaces.")

    def middleware(self) -> list[Middleware]:
        """Returns the checks, outermost first. CORS precedes the key, which a preflight lacks."""
        cors = Middleware(
            CORSMiddleware,
            allow_origins=sorted(self.origins),
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["Retry-After"],
        )
        return [
            Middleware(_RefuseStrangers, self),
            *([cors] if self.origins else []),
            *([Middleware(_RequireKey, self.api_key)] if self.api_key else []),
        ]


def host_named(text: str) -> str:
    """Returns the name in a value of --allow-host, without its port."""
    if name := _name_in(text) or _name_in(f"[{text}]"):
        return name
    raise BadInput(f"--allow-host takes a name such as llm.example.org, not {text!r}.")


def origin_named(text: str) -> str:
    if _ORIGIN.fullmatch(origin := text.lower().rstrip("/")):
        return origin
    raise BadInput(f"--cors takes an origin such as http://localhost:3000, or *, not {text!r}.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _RefuseStrangers:
    """Any web page can post to loopback, and by pointing its own name there can read the reply."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._objection(Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)

    def _objection(self, headers: Headers) -> Refusal | None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        name, hosts = _name_in(host), self._access.hosts
        if hosts is not None and not (is_loopback(name) or name in hosts):
            return Refusal(
                403,
                "foreign_host",
                f"This server does not answer as {host!r:.80}. Ask for 127.0.0.1, "
                "or start it with --allow-host and that name.",
            )
        if origin and not self._access.origins & {"*", origin}:
            return Refusal(
                403,
                "foreign_origin",
                f"This server does not answer pages from {origin!r:.80}. "
                "Start it with --cors and that origin.",
            )
        return None


class _RequireKey:
    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._digest = app, _digest(key)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in _OPEN_PATHS or self._has_key(Headers(scope=scope)):
            return await self._app(scope, receive, send)
        refusal = Refusal(
            401,
            "invalid_api_key",
            "The API key is missing or wrong. "
            "Send the header `Authorization: Bearer KEY` or `X-Api-Key: KEY`.",
            headers={"WWW-Authenticate": "Bearer"},
        )
        return await refusal(scope, receive, send)

    def _has_key(self, headers: Headers) -> bool:
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        # Anthropic's clients may send both, each from a variable of its own.
        keys = (bearer.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        return any(hmac.compare_digest(_digest(key), self._digest) for key in keys)


def _digest(key: str) -> bytes:
    """Digests are of one length, so comparing them does not give away the key's."""
    return hashlib.sha256(key.encode()).digest()


def _name_in(host: str) -> str:
    match = _HOST.fullmatch(host.lower())
    return (match["ipv6"] or match["name"].removesuffix(".")) if match else ""
