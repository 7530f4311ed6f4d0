"""A server from its start to its end: listen, load, answer, part."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from specdec_cli.config._settings import Settings
from specdec_cli.engine._engine import open_engine
from specdec_cli.engine.assembly._constraints import check_constraint
from specdec_cli.engine.loading._defaults import with_model_defaults
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.server._access import Access
from specdec_cli.server._listener import answering, url_of
from specdec_cli.server._log import Log
from specdec_cli.server._routes import Routes
from specdec_cli.server._service import Service

_FIRST_ROOM = 2048  # The context grows from here, unless --ctx fixes it.


@contextmanager
def open_server(
    settings: Settings, listener: socket.socket, access: Access, queue_size: int, log: Log
) -> Iterator[Service]:
    """The caller then calls `work`: the thread that loaded the models also runs them.

    Another would start a second team of OpenMP threads, and would not hear signals.
    """
    check_constraint(settings.request)
    routes = Routes(access, log)
    with ExitStack() as stack:
        stack.enter_context(answering(routes.app, listener))
        files = ModelFiles(settings, [settings], log)
        defaults = with_model_defaults(settings, files).request
        engine = stack.enter_context(open_engine(files, _FIRST_ROOM, batched=True))
        service = stack.enter_context(closing(Service(engine, defaults, queue_size, log)))
        routes.service = service
        log.ready(f"Serving {files.target.name} at {url_of(listener)}/v1")
        yield service
