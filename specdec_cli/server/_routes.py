"""The paths that the server answers."""

from datetime import UTC, datetime
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from specdec_cli import __version__
from specdec_cli.server._access import Access
from specdec_cli.server._bodies import BodyReader, DiscardUnread
from specdec_cli.server._exchange import Exchange
from specdec_cli.server._log import Log, LogRequests
from specdec_cli.server._refusals import ERROR_SHAPE, Refusal, refusal_for, try_later
from specdec_cli.server._service import Service
from specdec_cli.server.apis._chat import Chat
from specdec_cli.server.apis._completions import Completions
from specdec_cli.server.apis._infill import Infill
from specdec_cli.server.apis._messages import CountTokens, Messages
from specdec_cli.server.apis._responses import InputTokens, Responses
from specdec_cli.server.apis._writer import Writer

_APIS: dict[str, type[Writer]] = {
    "/chat/completions": Chat,
    "/completions": Completions,
    "/responses": Responses,
    "/responses/input_tokens": InputTokens,
    "/messages": Messages,
    "/messages/count_tokens": CountTokens,
    "/infill": Infill,
}


class Routes:
    """The routes answer 503 until `service` is set, which is when the models have loaded."""

    def __init__(self, access: Access, log: Log) -> None:
        self.service: Service | None = None
        self._log = log
        self._bodies = BodyReader()
        routes = [Route("/props", self._properties)]
        for prefix in ("/v1", ""):  # A base URL is often given without its /v1.
            routes += [
                *(Route(prefix + path, self._answer, methods=["POST"]) for path in _APIS),
                Route(f"{prefix}/models", self._models),
                Route(f"{prefix}/models/{{name:path}}", self._model),
                Route(f"{prefix}/health", self._health),
            ]
        handlers: dict[Any, Any] = dict.fromkeys((Refusal, HTTPException, Exception), self._refuse)
        self.app = Starlette(
            routes=routes,
            middleware=[
                Middleware(DiscardUnread),
                Middleware(LogRequests, log),
                Middleware(_NoteErrorShape),
                *access.middleware(),
            ],
            exception_handlers=handlers,
        )
        self.app.router.redirect_slashes = False

    async def _answer(self, request: Request) -> Response:
        service = self._ready()
        return Exchange(service, _api_of(request.scope), await self._bodies.read(request))

    async def _health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok", "requests": len(self._ready().queue)})

    async def _models(self, request: Request) -> Response:
        model = self._described(request)
        page = {"has_more": False, "first_id": model["id"], "last_id": model["id"]}
        listing = {"object": "list", "data": [model]}
        return JSONResponse(listing | page if _is_anthropic(request.scope) else listing)

    async def _model(self, request: Request) -> Response:
        model = self._described(request)
        if request.path_params["name"] != model["id"]:
            raise Refusal(404, "model_not_found", f"The one model here is {model['id']}.")
        return JSONResponse(model)

    async def _properties(self, request: Request) -> Response:
        """As much of llama-server's /props as `bench --server` reads."""
        files = self._ready().files
        return JSONResponse(
            {
                "default_generation_settings": {"n_ctx": files.context_limit},
                "model_path": files.target.path.name,
                "build_info": f"specdec {__version__}",
            }
        )

    def _described(self, request: Request) -> dict[str, Any]:
        service = self._ready()
        name, context = service.files.target.name, service.files.context_limit
        if _is_anthropic(request.scope):
            created = datetime.fromtimestamp(service.started, UTC).isoformat()
            model = {"type": "model", "display_name": name, "lifecycle": "active"}
            return {"id": name, "created_at": created, "max_input_tokens": context} | model
        model = {"object": "model", "owned_by": "specdec"}
        return {"id": name, "created": service.started, "max_model_len": context} | model

    def _ready(self) -> Service:
        if self.service is None:
            raise try_later(503, "loading", "The model is still loading.")
        return self.service

    async def _refuse(self, request: Request, error: Exception) -> Refusal:
        if isinstance(error, HTTPException):
            return Refusal(
                error.status_code,
                "unknown_route",
                f"There is no {request.method} {request.scope['path']!s:.80}. This server has "
                "POST /v1/chat/completions, /v1/completions, /v1/responses, /v1/messages and "
                "/infill, and GET /v1/models and /health.",
                headers=dict(error.headers or {}),
            )
        if not isinstance(error, Refusal):
            self._log.bug(error)
        return refusal_for(error)


class _NoteErrorShape:
    """Even a request that never reaches its route is refused in the shape of its API."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[ERROR_SHAPE] = _api_of(scope).error
        await self._app(scope, receive, send)


def _api_of(scope: Scope) -> type[Writer]:
    return _APIS.get(scope["path"].removeprefix("/v1"), Messages if _is_anthropic(scope) else Chat)


def _is_anthropic(scope: Scope) -> bool:
    return any(name == b"anthropic-version" for name, _ in scope["headers"])
