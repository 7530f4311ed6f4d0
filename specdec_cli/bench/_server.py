"""A running llama-server as an arm of the benchmark."""

import http.client
import ipaddress
import json
import urllib.error
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

from pydantic import AliasPath, BaseModel, Field, ValidationError

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.config._settings import Settings
from specdec_cli.decoding._sampling import PENALTY_WINDOW
from specdec_cli.decoding._tally import Counts, Tally

_GREETING_SECONDS = 10
_ANSWER_SECONDS = 3600
_MAX_REPLY_BYTES = 64 * 2**20
_RANDOM_SEED = 2**32 - 1  # The seed that llama.cpp takes to mean "draw one".

_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Reply = TypeVar("_Reply", bound=BaseModel)


class _Properties(BaseModel):
    context: int = Field(validation_alias=AliasPath("default_generation_settings", "n_ctx"))
    file: str = Field("", validation_alias="model_path")
    build_info: str = ""


class _Timings(BaseModel):
    prompt_ms: _Amount
    predicted_ms: _Amount  # From the first token to the last, like `Tally.decode_seconds`.
    draft_n: int = 0
    draft_n_accepted: int = 0


class _Completion(BaseModel):
    content: str
    tokens: list[int] = Field(min_length=1)
    timings: _Timings


@dataclass(frozen=True)
class ServerFacts:
    url: str
    model: str
    build: str
    context: int


@dataclass(frozen=True)
class Server:
    name: str
    url: str

    @classmethod
    def parse(cls, text: str) -> "Server":
        name, _, url = (part.strip() for part in text.partition("="))
        if not name or not _is_address(url):
            raise BadInput(
                f"--server {text}: expected NAME=URL, with no password or query in the URL, "
                "such as tuned=http://127.0.0.1:8080."
            )
        return cls(name, url.rstrip("/").removesuffix("/v1"))

    def facts(self) -> ServerFacts:
        """What the server says about itself. This also shows that it is up."""
        properties = self._ask("/props", None, _Properties, _GREETING_SECONDS)
        model = PureWindowsPath(properties.file).name  # Splits at either kind of slash.
        return ServerFacts(self.url, model, properties.build_info, properties.context)

    def complete(self, prompt: Sequence[int], settings: Settings) -> Tally:
        reply = self._ask("/completion", _request(prompt, settings), _Completion, _ANSWER_SECONDS)
        timings = reply.timings
        return Tally(
            tokens=reply.tokens,
            pieces=[reply.content],
            total=Counts(timings.draft_n, timings.draft_n_accepted),
            prefill_seconds=timings.prompt_ms / 1000,
            decode_seconds=timings.predicted_ms / 1000 if len(reply.tokens) > 1 else 0.0,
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
            raise EnvironmentFailure(
                f"{who} refused {route}: {error.code} {_complaint(error)}\n"
                "It must be a llama-server that has finished loading the target, with no API key."
            ) from error
        except (OSError, http.client.HTTPException) as error:
            raise EnvironmentFailure(
                f"{who} does not answer: {getattr(error, 'reason', error)}\n"
                "Start llama-server there, or correct --server."
            ) from error
        except ValidationError as error:
            raise EnvironmentFailure(
                f"{who} does not answer {route} as llama-server does.\n"
                "Point --server at a recent llama-server."
            ) from error


def _request(prompt: Sequence[int], settings: Settings) -> dict[str, object]:
    """Every sampling setting is spelled out, since the server's own defaults filter and warm."""
    greedy = settings.temperature == 0
    # Our order of steps. For a greedy pick, top-k 1 spares the server a needless softmax.
    steps = ["top_k"] if greedy else ["temperature", "top_k", "top_p", "min_p"]
    return {
        "prompt": list(prompt),
        "n_predict": settings.max_tokens,
        "stop": list(settings.stop),
        "cache_prompt": False,
        "return_tokens": True,
        "stream": False,
        "ignore_eos": False,
        "seed": (settings.seed or 0) % _RANDOM_SEED,
        "samplers": ["penalties", *steps],
        "temperature": settings.temperature,
        "top_k": 1 if greedy else settings.top_k,
        "top_p": settings.top_p,
        "min_p": settings.min_p,
        "repeat_penalty": settings.repeat_penalty,
        "repeat_last_n": PENALTY_WINDOW,
        "frequency_penalty": 0,
        "presence_penalty": 0,
        "dynatemp_range": 0,
        "mirostat": 0,
    }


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
