import os
import threading
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest

from specdec_cli.config._settings import Settings
from specdec_cli.engine._batch import Batch
from specdec_cli.server._access import Access
from specdec_cli.server._listener import listen
from specdec_cli.server._log import Log
from specdec_cli.server._serving import open_server
from tests.server.clients import PATIENCE, Client
from tests.server.fixed_answers import THINKING_QWEN, THINKS_AND_CALLS, write_fixed_answer
from tests.support.tiny_models import write_tiny_model


class KeptLog(Log):
    def __init__(self):
        super().__init__(quiet=False)
        self.lines = []
        self.line = self.notice = self.lines.append


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """One for all servers, so that each model is calibrated once."""
    return tmp_path_factory.mktemp("server-home")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """It never ends an answer, so a long one lasts until it is cancelled."""
    return write_tiny_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf", trained_context=2**20)


@pytest.fixture(scope="session")
def serving(home):
    """A real server on loopback, inside the test's process. It yields a client."""

    @contextmanager
    def start(target, access=None, queue_size=8, **values):
        settings = Settings(target=str(target), threads=1, **values)
        log = KeptLog()
        with ExitStack() as stack:
            listener = stack.enter_context(listen("127.0.0.1", 0))
            client = stack.enter_context(Client(listener.getsockname()[1]))
            with mock.patch.dict(os.environ, SPECDEC_HOME=str(home)):
                server = open_server(settings, listener, access or Access(), queue_size, log)
                client.service, client.log = stack.enter_context(server), log.lines
            worker = threading.Thread(target=client.service.work)
            worker.start()
            stack.callback(worker.join, PATIENCE)
            stack.callback(client.service.queue.close)
            yield client

    return start


@pytest.fixture(scope="session")
def agent(serving, tmp_path_factory):
    """A server whose model thinks, says a few words, and then calls a tool twice."""
    path = tmp_path_factory.mktemp("agent") / "agent.gguf"
    with serving(write_fixed_answer(path, THINKING_QWEN, THINKS_AND_CALLS)) as client:
        yield client


@pytest.fixture
def generations(monkeypatch):
    """The generations that the test's requests have begun."""
    seen, add = [], Batch.add

    def watched(batch, generation, *arguments, **options):
        seen.append(generation)
        add(batch, generation, *arguments, **options)

    monkeypatch.setattr(Batch, "add", watched)
    return seen


@pytest.fixture
def failing(monkeypatch):
    """Every answer fails after its first round."""
    step = Batch.step

    def step_and_fail(batch):
        outcomes = step(batch)
        if any(outcome.round.index for _, outcome in outcomes):
            raise MemoryError
        return outcomes

    monkeypatch.setattr(Batch, "step", step_and_fail)
