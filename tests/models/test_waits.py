"""What a first run shows while it waits for the hub."""

from contextlib import contextmanager

import pytest

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.models.hub import _client, _rate_limit
from tests.support.tiny_checkpoints import write_checkpoint

REQUESTS = range(1, 5)  # the list, our HEAD, the client's HEAD, the download


@pytest.fixture
def shown(reporter, monkeypatch):
    """The tasks under way."""
    tasks = []

    @contextmanager
    def task(description, total=None, unit="steps"):
        tasks.append(description)
        try:
            yield lambda amount: None
        finally:
            tasks.pop()

    monkeypatch.setattr(reporter, "task", task)
    return tasks


@pytest.fixture
def slept(shown, monkeypatch):
    """Each sleep of ours or of the client's, skipped, with what was shown during it."""
    sleeps = []
    monkeypatch.setattr(_client, "RETRY_PAUSES", (0, 0))
    monkeypatch.setattr("time.sleep", lambda seconds: sleeps.append((shown[-1], seconds)))
    return sleeps


def test_no_request_is_made_without_a_task(hub, fetch, shown, tiny, tmp_path):
    hub.publish("own/gguf", {"m-Q4_K_M.gguf": tiny})
    hub.publish("own/raw", {path.name: path for path in write_checkpoint(tmp_path / "a").iterdir()})
    during = []
    hub.on_request = lambda: during.append(len(shown))
    fetch("own/gguf")
    fetch("own/raw:F16")
    assert len(during) > 8 and all(during)


@pytest.mark.parametrize("request_number", REQUESTS)
@pytest.mark.parametrize(
    ("headers", "seconds"),
    [({"Retry-After": "40"}, 40), ({"RateLimit": '"api";r=0;t=200'}, 201), ({}, 10)],
)
def test_a_rate_limit_is_counted_down(
    hub, fetch, tiny, reporter, slept, request_number, headers, seconds
):
    hub.publish("own/repo", {"m-Q4_K_M.gguf": tiny})
    hub.limited[request_number] = headers
    assert fetch("own/repo").read_bytes() == tiny.read_bytes()
    (notice,) = reporter.notices
    assert f"Trying again in {seconds} s" in notice
    counted = sum(time for task, time in slept if "rate limit" in task)
    assert counted == seconds and sum(time for _, time in slept) - counted <= 1


@pytest.mark.parametrize("first", REQUESTS)
@pytest.mark.parametrize(("asked", "waits"), [(5, _rate_limit.MOST_WAITS), (3600, 0)])
def test_a_limit_that_lasts_is_an_error(hub, fetch, tiny, reporter, slept, first, asked, waits):
    hub.publish("own/repo", {"m-Q4_K_M.gguf": tiny})
    hub.limited = {number: {"Retry-After": str(asked)} for number in range(first, 99)}
    with pytest.raises(EnvironmentFailure, match=r"rate-limiting.*\nWait"):
        fetch("own/repo")
    assert len(reporter.notices) == waits
