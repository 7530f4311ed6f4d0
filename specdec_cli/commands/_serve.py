import functools
import importlib.util
import os
import signal
from typing import Annotated, NoReturn

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.commands._options import (
    CacheOptions,
    DraftOptions,
    ModelOptions,
    Parallel,
    Reasoning,
    SamplingOptions,
    Stop,
    Verbose,
    command,
    option,
)

# Clients that name no limit expect a whole answer, but one that loops must not hold the queue.
_MAX_TOKENS = 8192
_server = functools.partial(option, "Server")


@command
def serve(
    *,
    host: Annotated[str, _server("--host", "Default: 127.0.0.1.", "ADDRESS")] = "127.0.0.1",
    port: Annotated[int, _server("--port", "Default: 8080; 0 takes a free one.", "N")] = 8080,
    api_key: Annotated[
        str | None, _server("--api-key", "Answer only clients that send it.", "KEY")
    ] = None,
    cors: Annotated[
        list[str] | None, _server("--cors", "Answer web pages from here; * is any.", "ORIGIN")
    ] = None,
    allow_host: Annotated[
        list[str] | None, _server("--allow-host", "Also answer under this name.", "NAME")
    ] = None,
    queue_size: Annotated[
        int, _server("--queue-size", "Requests that may wait. Default: 32.", "N")
    ] = 32,
    models: ModelOptions,
    drafting: DraftOptions,
    caching: CacheOptions,
    parallel: Parallel = None,
    sampling: SamplingOptions,
    reasoning: Reasoning = None,
    max_tokens: Annotated[
        int | None, option("Sampling", "--max-tokens -n", f"Default: {_MAX_TOKENS}.", "N")
    ] = None,
    stop: Stop = None,
    quiet: Annotated[
        bool, option("Output", "--quiet -q", "No progress, and no line for each request.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Answer OpenAI's and Anthropic's APIs over HTTP. Sampling flags are requests' defaults.

    Examples:
      specdec serve -m model.gguf --draft small.gguf
      specdec serve --host 0.0.0.0 --api-key "$KEY"
    """
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn"))):
        raise EnvironmentFailure(
            "The server needs Starlette and uvicorn. In specdec's clone: pip install '.[serve]'"
        )
    from specdec_cli.commands._settings import Flags

    flags = Flags(
        models,
        drafting,
        caching,
        sampling,
        reasoning=reasoning,
        max_tokens=max_tokens,
        parallel=parallel,
        stop=stop,
    )
    settings = flags.settings(defaults={"sampling": "model", "max_tokens": _MAX_TOKENS})
    if queue_size < 0:
        raise BadInput(f"--queue-size should be 0 or more, not {queue_size}.")

    from specdec_cli.backend._library import safe_to_free
    from specdec_cli.server._access import Access, host_named, is_loopback, origin_named
    from specdec_cli.server._listener import listen, url_of
    from specdec_cli.server._log import Log
    from specdec_cli.server._serving import open_server

    log = Log(quiet)
    hosts = frozenset(map(host_named, allow_host or []))
    origins = frozenset(map(origin_named, cors or []))
    signal.signal(signal.SIGTERM, _terminate)
    try:
        with listen(host, port) as listener:
            local = is_loopback(listener.getsockname()[0])
            access = Access(hosts | {host.lower()} if local or hosts else None, origins, api_key)
            if not api_key and not local:
                log.line(
                    f"warning: {url_of(listener)} is open to the network without a key: "
                    "whoever can reach it can use the model. Set --api-key."
                )
            with open_server(settings, listener, access, queue_size, log) as service:
                service.work()
    except _Terminated:
        if not safe_to_free():
            os._exit(0)  # Python's shutdown would pull the library away under a native call.


class _Terminated(KeyboardInterrupt):
    """It unwinds as Ctrl-C does. For a server it is the usual end, so the exit code is 0."""


def _terminate(*_: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second must not cut the clean-up short.
    raise _Terminated
