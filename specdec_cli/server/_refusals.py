"""Every way in which a request can fail. Each API writes a failure in its own shape."""

from typing import Any

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from specdec_cli._errors import BadInput, SpecdecError
from specdec_cli.server._log import OUTCOME

HUNG_UP = 499  # nginx's status for it. Only the log sees it.
TOO_LONG = "context_length_exceeded"  # Clients take it as their cue to shorten the history.
ERROR_SHAPE = "specdec.error_shape"  # The key of a request's scope that holds its API's writer.
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Refusal(Exception):
    """The message may quote the request, so it is for the client. The log gets only the code."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        param: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.headers = status, code, param, headers

    @property
    def message(self) -> str:
        return str(self).encode(errors="backslashreplace").decode()

    def body(self) -> dict[str, Any]:
        """Returns the error in OpenAI's shape."""
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {
            "message": self.message,
            "type": _TYPES.get(self.status, usual),
            "param": self.param,
            "code": self.code,
        }
        return {"error": error}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Sends the refusal as an HTTP response."""
        scope[OUTCOME] = self.code
        body = scope.get(ERROR_SHAPE, Refusal.body)(self)
        await JSONResponse(body, self.status, self.headers)(scope, receive, send)


def bad_value(param: str | None, message: str) -> Refusal:
    return Refusal(400, "invalid_value", message, param=param)


def too_long(param: str | None, cause: BadInput) -> Refusal:
    """The first words are llama-server's, by which LiteLLM and others know the error."""
    message = f"The request exceeds the available context size. `{param}`: {cause}"
    return Refusal(400, TOO_LONG, message, param=param)


def try_later(status: int, code: str, message: str, seconds: int = 1) -> Refusal:
    return Refusal(status, code, message, headers={"Retry-After": str(seconds)})


def hung_up() -> Refusal:
    return Refusal(HUNG_UP, "hung_up", "The client has gone.")


def refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, BadInput):
        return bad_value(None, str(error))
    if isinstance(error, MemoryError):
        return Refusal(500, "out_of_memory", "Out of memory. Shorten the prompt, or max_tokens.")
    if isinstance(error, SpecdecError | OSError):
        return Refusal(500, "environment_failure", str(error))
    return Refusal(500, "bug", f"specdec has a bug: {error!r:.300}")
