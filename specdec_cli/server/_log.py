"""The server's log, on stderr. Of what a client wrote, it holds only the path, escaped."""

import sys
import time
import traceback
from contextlib import AbstractContextManager, nullcontext, suppress
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from specdec_cli._reporter import Advance, Unit
from specdec_cli.display._console import ConsoleReporter, inert

OUTCOME = "specdec.outcome"  # The key of a request's scope that its line in the log ends with.
_LONGEST_PATH = 100
_METHODS = ("GET", "HEAD", "POST", "OPTIONS", "PUT", "PATCH", "DELETE")


class Log:
    """The log is also the engine's reporter. `quiet` hides progress and each request's line."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self._console = ConsoleReporter(quiet)
        self._serving = False

    def notice(self, text: str) -> None:
        with suppress(OSError):
            self._console.notice(text)

    def remark(self, text: str) -> None:
        with suppress(OSError):
            self._console.remark(text)

    def task(
        self, description: str, total: float | None = None, unit: Unit = "steps"
    ) -> AbstractContextManager[Advance]:
        if self._serving:
            return nullcontext(lambda amount: None)
        return self._console.task(description, total, unit)

    def ready(self, text: str) -> None:
        self._serving = True
        self.line(text)

    def line(self, text: str) -> None:
        with suppress(OSError):  # The server outlives the reader of its log.
            sys.stderr.write(inert(text) + "\n")
            sys.stderr.flush()

    def bug(self, error: Exception) -> None:
        """Logs the traceback without the message, which may quote a prompt."""
        frames = "".join(traceback.format_tb(error.__traceback__))
        self.line(f"error: specdec has a bug: {type(error).__name__}\n{frames.rstrip()}")


class LogRequests:
    def __init__(self, app: ASGIApp, log: Log) -> None:
        self._app, self._log = app, log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            method = scope["method"] if scope["method"] in _METHODS else "?"
            path = quote(scope["path"], errors="replace")[:_LONGEST_PATH]
            if not self._log.quiet and path not in ("/health", "/v1/health"):
                seconds = time.perf_counter() - began
                line = f"{time.strftime('%H:%M:%S')} {method} {path} {status} {seconds:.2f} s"
                self._log.line(f"{line}: {scope[OUTCOME]}" if OUTCOME in scope else line)
