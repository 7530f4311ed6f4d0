"""Waits out the hub's rate limit in plain sight. The client would sleep for minutes in silence."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from huggingface_hub import get_session
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    hf_raise_for_status,
    parse_ratelimit_headers,
)

from specdec_cli._reporter import Reporter

MOST_WAITS = 2
LONGEST_WAIT_SECONDS = 310  # The hub counts requests in windows of five minutes.
UNSTATED_WAIT_SECONDS = 10


@contextmanager
def waiting_out_rate_limits(endpoint: str, reporter: Reporter) -> Iterator[None]:
    """A 429 reaches the client only once its wait is over. A limit that lasts is an error."""
    waits = 0

    def wait(response: Any) -> None:
        nonlocal waits
        if response.status_code != 429:
            return
        waits, seconds = waits + 1, _seconds_asked(response.headers)
        if waits > MOST_WAITS or seconds > LONGEST_WAIT_SECONDS:
            response.read()
            hf_raise_for_status(response)
        reporter.notice(
            f"{endpoint} is rate-limiting this machine. Trying again in {seconds} s. "
            "For a higher limit, run `hf auth login` or set HF_TOKEN."
        )
        with reporter.task("Waiting for the rate limit to end", seconds) as advance:
            for _ in range(seconds):
                time.sleep(1)
                advance(1)
        response.headers.pop("RateLimit", None)
        response.headers["Retry-After"] = "0"

    hooks = get_session().event_hooks["response"]
    hooks.append(wait)
    try:
        yield
    finally:
        hooks.remove(wait)


def _seconds_asked(headers: Any) -> int:
    if (limit := parse_ratelimit_headers(headers)) and limit.remaining == 0:
        return limit.reset_in_seconds + 1  # It is rounded down.
    asked = headers.get("Retry-After", "").strip()
    return int(asked) if asked.isdecimal() else UNSTATED_WAIT_SECONDS
