"""The requests that have been let in. HTTP's event loop and the model's thread meet here."""

import asyncio
import math
import threading
import time
from collections import deque
from contextlib import suppress

from specdec_cli.server._answers import Answer, Delta
from specdec_cli.server._preparation import Prepared
from specdec_cli.server._refusals import Refusal, try_later

_LONGEST_RETRY_SECONDS = 60
_WAKE_SECONDS = 0.5  # On Windows a wait without a timeout is deaf to Ctrl-C.

# First comes the request, once it is found good; then, for a stream, the deltas; then the
# finished answers. A refusal can take the place of any of them, and is the last.
Event = Prepared | Delta | list[Answer] | Refusal


class Job:
    """Made on the event loop. Posting never waits, so a slow reader cannot hold the model up."""

    def __init__(self, body: bytes) -> None:
        self.body = body
        self.ended = False
        self.cancels: list[threading.Event] = []  # One for each choice, once it is lined up.
        self.began: float | None = None  # When its turn came.
        self.events: asyncio.Queue[Event] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()

    def post(self, event: Event) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.events.put_nowait, event)


class JobQueue:
    """First come, first served. It holds `running` jobs at work, and `size` that wait."""

    def __init__(self, size: int, running: int) -> None:
        self._size, self._running = size, running
        self._admitted: set[Job] = set()
        self._waiting: deque[tuple[Job, Prepared]] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._last_seconds = 0.0

    def __len__(self) -> int:
        return len(self._admitted)

    def admit(self, job: Job) -> None:
        with self._changed:
            if self._closed:
                raise _closing()
            if len(self._admitted) >= self._running + self._size:
                seconds = min(max(math.ceil(self._last_seconds), 1), _LONGEST_RETRY_SECONDS)
                message = f"The queue is full (--queue-size is {self._size}). Try again later."
                raise try_later(429, "queue_full", message, seconds)
            self._admitted.add(job)

    def line_up(self, job: Job, prepared: Prepared) -> None:
        with self._changed:
            if job in self._admitted:
                job.cancels = [threading.Event() for _ in range(prepared.choices)]
                job.post(prepared)
                self._waiting.append((job, prepared))
                self._changed.notify()

    def end(self, job: Job, outcome: list[Answer] | Refusal) -> None:
        """Stop its work, wherever that stands, and free its place. The first outcome counts."""
        with self._changed:
            if job in self._admitted:
                self._admitted.remove(job)
                self._waiting = deque(each for each in self._waiting if each[0] is not job)
                if job.began is not None:
                    self._last_seconds = time.monotonic() - job.began
                for cancel in job.cancels:
                    cancel.set()
                job.ended, job.body = True, b""
                job.post(outcome)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for job in list(self._admitted):
                self.end(job, _closing())
            self._changed.notify()

    def take(self, *, wait: bool) -> tuple[Job, Prepared] | None:
        """The job that has waited longest. With `wait`, None means that the queue is closed."""
        with self._changed:
            while wait and not (self._waiting or self._closed):
                self._changed.wait(_WAKE_SECONDS)
            if not self._waiting:
                return None
            self._waiting[0][0].began = time.monotonic()
            return self._waiting.popleft()


def _closing() -> Refusal:
    return try_later(503, "shutting_down", "The server is shutting down.")
