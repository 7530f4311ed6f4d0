"""The paths that the server answers."""

from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from specdec_cli import __version__
from specdec_cli.server._access import Access
from specdec_cli.server._bodies import BodyReader, DiscardUnread
from specdec_cli.server._exchange import Exchange
from specdec_cli.server._log import Log, LogRequests
from specdec_cli.server._refusals import Refusal, refusal_for, try_later
from specdec_cli.server._service import Service


class Routes:
    """They answer 503 until `service` is set, which is when the models have loaded."""

    def __init__(self, access: Access, log: Log) -> None:
        self.service: Service | None = None
        self._log = log
        self._bodies = BodyReader()
        routes = [Route("/props", self._properties)]
        for prefix in ("/v1", ""):  # A base URL is often given without its /v1.
            routes += [
                Route(f"{prefix}/chat/completions", self._complete, methods=["POST"]),
                Route(f"{prefix}/completions", self._complete, methods=["POST"]),
                Route(f"{prefix}/models", self._models),
                Route(f"{prefix}/models/{{name:path}}", self._model),
                Route(f"{prefix}/health", self._health),
            ]
        paths = {route.path for route in routes}
        handlers: dict[Any, Any] = dict.fromkeys((Refusal, HTTPException, Exception), self._refuse)
        self.app = Starlette(
            routes=routes,
            middleware=[
                Middleware(DiscardUnread),
                Middleware(LogRequests, log, paths),
                *access.middleware(),
            ],
            exception_handlers=handlers,
        )
        self.app.router.redirect_slashes = False

    async def _complete(self, request: Request) -> Response:
        service = self._ready()
        chat = request.scope["path"].endswith("/chat/completions")
        return Exchange(service, await self._bodies.read(request), chat=chat)

    async def _health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok", "requests": len(self._ready().queue)})

    async def _models(self, request: Request) -> Response:
        return JSONResponse({"object": "list", "data": [self._described()]})

    async def _model(self, request: Request) -> Response:
        model = self._described()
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

    def _described(self) -> dict[str, Any]:
        service = self._ready()
        return {
            "id": service.files.target.name,
            "object": "model",
            "created": service.started,
            "owned_by": "specdec",
            "max_model_len": service.files.context_limit,
        }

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
                "POST /v1/chat/completions, POST /v1/completions, GET /v1/models and GET /health.",
                headers=dict(error.headers or {}),
            )
        if not isinstance(error, Refusal):
            self._log.bug(error)
        return refusal_for(error)
