"""A running llama-server or `specdec serve` as an arm of the benchmark."""

import http.client
import ipaddress
import json
import urllib.error
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PureWindowsPath
from typing import TypeVar
from urllib.parse import unquote, urlencode, urlsplit

from pydantic import BaseModel, ValidationError

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.evaluation.bench import _server_messages as messages

_GREETING_SECONDS = 10
_LOADING_SECONDS = 600
_ANSWER_SECONDS = 3600
_MAX_REPLY_BYTES = 64 * 2**20
_REMEDIES = {
    401: "Start it without an API key.",
    404: "Point --server at a recent llama-server, or at `specdec serve`.",
    503: "Wait until it has loaded its model and is idle.",
}

_Reply = TypeVar("_Reply", bound=BaseModel)


@dataclass(frozen=True)
class ServerFacts:
    url: str
    model: str
    build: str
    context: int  # 0 if it does not say.

    @property
    def is_specdec(self) -> bool:
        return self.build.startswith("specdec")


@dataclass(frozen=True)
class Server:
    name: str
    url: str
    model: str | None = None  # One of those of a llama-server in router mode.

    @classmethod
    def parse(cls, text: str) -> "Server":
        name, _, address = (part.strip() for part in text.partition("="))
        url, _, model = address.partition("?model=")
        if not name or not _is_address(url):
            raise BadInput(
                f"--server {text}: expected NAME=URL, such as tuned=http://127.0.0.1:8080. "
                "The URL may hold no password, and no query but ?model=ID."
            )
        return cls(name, url.rstrip("/").removesuffix("/v1"), unquote(model) or None)

    def facts(self) -> ServerFacts:
        """What the server says about itself. This also shows that it is up."""
        _, properties = self._served
        file = PureWindowsPath(properties.file).name  # Splits at either kind of slash.
        return ServerFacts(self.url, file, properties.build_info, properties.context)

    def complete(self, prompt: Sequence[int], settings: Settings) -> Statistics:
        if self.facts().is_specdec:
            route, body = "/v1/completions", messages.for_specdec(prompt, settings)
        else:
            route, body = "/completion", messages.for_llama_server(prompt, settings)
        choice, _ = self._served
        return self._ask(route, body | choice, messages.Completion, _ANSWER_SECONDS).stats()

    @cached_property
    def _served(self) -> tuple[dict[str, str], messages.Properties]:
        """What each request must add to reach the model, and that model's properties."""
        properties = self._ask("/props", None, messages.Properties, _GREETING_SECONDS)
        if properties.role != "router":
            return {}, properties
        choice = {"model": self._routed_model()}
        route = f"/props?{urlencode(choice)}"  # The router loads the model to answer this.
        return choice, self._ask(route, None, messages.Properties, _LOADING_SECONDS)

    def _routed_model(self) -> str:
        if self.model:
            return self.model
        listed = self._ask("/models", None, messages.RouterModels, _GREETING_SECONDS).data
        likely = [model for model in listed if model.status == "loaded"] or listed
        if len(likely) == 1:
            return likely[0].id
        raise BadInput(
            f"The server {self.name} is a llama-server in router mode, and its models are: "
            f"{', '.join(model.id for model in listed) or 'none'}.\n"
            f"Choose one with --server '{self.name}={self.url}?model=ID', or start it with -m."
        )

    def _ask(self, route: str, body: object, shape: type[_Reply], timeout: float) -> _Reply:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + route, data, {"Content-Type": "application/json"}
        )
        proxies = urllib.request.ProxyHandler({} if _is_loopback(self.url) else None)
        who = f"The server {self.name} at {self.url}"
        try:
            with urllib.request.build_opener(proxies).open(request, timeout=timeout) as response:
                return shape.model_validate_json(response.read(_MAX_REPLY_BYTES))
        except urllib.error.HTTPError as error:
            remedy = _REMEDIES.get(error.code, "Its own log may say more.")
            raise EnvironmentFailure(
                f"{who} refused {route}: {error.code} {_complaint(error)}\n{remedy}"
            ) from error
        except (OSError, http.client.HTTPException) as error:
            raise EnvironmentFailure(
                f"{who} does not answer: {getattr(error, 'reason', error)}\n"
                "Start llama-server or `specdec serve` there, or correct --server."
            ) from error
        except ValidationError as error:
            raise EnvironmentFailure(
                f"{who} does not answer {route} as llama-server does.\n{_REMEDIES[404]}"
            ) from error


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        return False
    plain = url.isascii() and not any(mark in url for mark in "@?# ")
    return parts.scheme in ("http", "https") and has_host and plain


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _complaint(error: urllib.error.HTTPError) -> str:
    try:
        with error:
            return str(json.loads(error.read(4096))["error"]["message"])
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError):
        return str(error.reason)
