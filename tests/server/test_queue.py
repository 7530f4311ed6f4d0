"""Waiting, hanging up and failing, with a model whose answers never end by themselves."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import takewhile

import openai
import pytest

from specdec_cli._errors import Cancelled, EnvironmentFailure
from specdec_cli.engine._batch import Batch
from specdec_cli.engine._generation import Generation, Step
from specdec_cli.server import _exchange
from tests.server.clients import Answer, joined, said, until
from tests.support.engines import loaded

ENDLESS = {"messages": said("Go on."), "max_tokens": 1_000_000}
SHORT = {"messages": said("Hi"), "max_tokens": 3}


@pytest.fixture(scope="module")
def server(serving, tiny):
    with serving(tiny, queue_size=2, parallel=1) as client:
        yield client


@pytest.fixture
def runs(server, monkeypatch):
    """For each generation that has begun, the rounds that it gave and whether it was cancelled."""
    seen, by_generation, add, step = [], {}, Batch.add, Batch.step

    def watched_add(batch, generation, *arguments, **options):
        seen.append(by_generation.setdefault(generation, {"rounds": 0, "cancelled": False}))
        add(batch, generation, *arguments, **options)

    def watched_step(batch):
        outcomes = step(batch)
        for generation, outcome in outcomes:
            if run := by_generation.get(generation):
                run["rounds"] += not isinstance(outcome, Exception)
                run["cancelled"] = isinstance(outcome, Cancelled)
        return outcomes

    monkeypatch.setattr(Batch, "add", watched_add)
    monkeypatch.setattr(Batch, "step", watched_step)
    yield seen
    until(lambda: server.requests() == 0)


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels_the_decoding(server, runs, stream):
    with closing(server.send({**ENDLESS, "stream": stream})):
        until(lambda: runs and runs[0]["rounds"] > 2)
    until(lambda: runs[0]["cancelled"])
    assert server.ask(SHORT).json["usage"]["completion_tokens"] == 3


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels_the_reading(server, runs, stream):
    with closing(server.send({"prompt": [97] * 100_000, "stream": stream}, "/v1/completions")):
        until(lambda: runs)
    until(lambda: runs[0]["cancelled"])
    assert runs[0]["rounds"] == 0
    assert server.ask(SHORT).status == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_that_hangs_up_in_the_queue_frees_its_place_and_never_runs(server, runs, stream):
    with closing(server.send(ENDLESS)):
        until(lambda: runs)
        with closing(server.send({**SHORT, "stream": stream})):
            until(lambda: server.requests() == 2)
        until(lambda: server.requests() == 1)
    assert server.ask(SHORT).status == 200
    assert [run["cancelled"] for run in runs] == [True, False]


def test_a_full_queue_says_when_to_retry_and_loses_none_that_wait(server, runs):
    with closing(server.send(ENDLESS)):
        until(lambda: runs)
        waiting = [server.send(SHORT), server.send(SHORT)]
        until(lambda: server.requests() == 3)
        with pytest.raises(openai.RateLimitError) as full:
            server.chat("Hi", stream=True)
    assert full.value.code == "queue_full"
    assert 1 <= int(full.value.response.headers["retry-after"]) <= 60
    for connection in waiting:
        with closing(connection):
            assert Answer.of(connection.getresponse()).json["usage"]["completion_tokens"] == 3


def test_a_short_request_is_answered_during_an_endless_one(serving, tiny, server):
    with serving(tiny) as batched, closing(batched.send(ENDLESS)):
        until(lambda: batched.requests() == 1)
        assert batched.ask(SHORT).json["choices"] == server.ask(SHORT).json["choices"]
        assert batched.requests() == 1


def test_a_request_that_fails_or_hangs_up_takes_no_other_with_it(serving, tiny, monkeypatch):
    take = Generation.take

    def failing(generation, finished):
        if generation.request.seed == 14 and finished.index:
            raise MemoryError
        return take(generation, finished)

    monkeypatch.setattr(Generation, "take", failing)
    with serving(tiny) as batched, closing(batched.send(ENDLESS)):
        with closing(batched.send(ENDLESS)):
            until(lambda: batched.requests() == 2)
        # The second choice has the seed that fails, and the first must not be left running.
        assert batched.ask(ENDLESS | {"n": 2, "seed": 13}).error["code"] == "out_of_memory"
        until(lambda: batched.requests() == 1 == len(batched.service._running))
        assert batched.ask(SHORT).status == 200


def test_a_bad_request_does_not_wait_for_its_turn(server, runs):
    with closing(server.send(ENDLESS)):
        until(lambda: runs)
        assert server.ask({**SHORT, "temperature": -1}).status == 400


def test_a_stream_that_waits_is_kept_alive(server, runs, monkeypatch):
    monkeypatch.setattr(_exchange, "PING_SECONDS", 0.01)
    with closing(server.send(ENDLESS)):
        until(lambda: runs)
        waiting = server.send({**SHORT, "stream": True})
        lines = waiting.getresponse()
        assert any(line.startswith(b":") for line in lines)
    with closing(waiting):
        assert lines.read().endswith(b"data: [DONE]\n\n")


def test_a_stream_whose_rounds_show_nothing_is_kept_alive_too(server, runs, monkeypatch):
    monkeypatch.setattr(_exchange, "PING_SECONDS", 0.2)
    blanks = {"logit_bias": {"32": 100}}  # Blanks are held back until a word comes.
    with closing(server.send({**ENDLESS, **blanks, "stream": True}, "/v1/messages")) as it:
        before_ping = list(takewhile(b"event: ping\n".__ne__, it.getresponse()))
    assert b"text_delta" not in b"".join(before_ping) and runs[0]["rounds"]


def test_a_client_that_does_not_read_holds_nobody_up(server, runs):
    with closing(server.send({**SHORT, "max_tokens": 300, "stream": True})):
        until(lambda: runs)
        assert server.ask(SHORT).status == 200
    assert [run["cancelled"] for run in runs] == [False, False]


@pytest.mark.parametrize("accept", ["exact", "rejection"])
def test_tokens_do_not_depend_on_what_else_was_asked(serving, tiny, home, monkeypatch, accept):
    monkeypatch.setenv("SPECDEC_HOME", str(home))
    common = {"accept": accept, "draft_tokens": 3, "max_tokens": 20}
    asks = [
        (f"{'la ' * length}{seed}", {"temperature": seed / 4, "seed": seed})
        for length in (1, 30)
        for seed in range(4)
    ]
    with loaded(tiny, threads=1, **common) as generate:
        expected = [generate(prompt, **fields) for prompt, fields in asks]

    def ask(number):
        prompt, fields = asks[number % len(asks)]
        server.send({**ENDLESS, "messages": said(prompt)}).close()
        if number % 3:
            return server.chat(prompt, **fields).tokens
        return list(server.chat(prompt, stream=True, **fields))[-1].tokens

    with serving(tiny, queue_size=32, **common) as server, ThreadPoolExecutor(4) as clients:
        assert list(clients.map(ask, range(2 * len(asks)))) == [e.tokens for e in expected] * 2


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (KeyError("my secret"), "bug"),
        (MemoryError(), "out_of_memory"),
        (EnvironmentFailure("The device has gone."), "environment_failure"),
    ],
)
def test_the_server_outlives_a_failure_in_the_middle_of_an_answer(server, monkeypatch, error, code):
    before = server.chat("Hi", max_tokens=5)
    step = Batch.step

    def failing(batch):
        outcomes = step(batch)
        if any(isinstance(outcome, Step) and outcome.round.index for _, outcome in outcomes):
            raise error
        return outcomes

    with monkeypatch.context() as patch:
        patch.setattr(Batch, "step", failing)
        whole = server.ask(SHORT)
        with pytest.raises(openai.APIError) as streamed:
            joined(server.chat("Hi", stream=True))
    assert (whole.status, whole.error["code"], streamed.value.code) == (500, code, code)
    assert server.chat("Hi", max_tokens=5).tokens == before.tokens
    assert "my secret" not in str(server.log)
