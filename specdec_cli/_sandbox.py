"""Runs a job on untrusted input in a process of its own, within limits on time and memory.

Chat templates and grammars are programs from strangers. One `"x".ljust(10**10)` gets past any
count of steps, but a process can be limited as a whole, and its crash does no harm.
"""

import atexit
import json
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal

import psutil

from specdec_cli._errors import EnvironmentFailure

_WATCH_SECONDS = 0.01
_PATIENCE = 15  # On a busy machine, a job may last this many times its limit on processor time.
_PROCESS_ERRORS = (OSError, ValueError, psutil.Error)

Cause = Literal["time", "memory", "crash"]


class JobStopped(Exception):
    def __init__(self, cause: Cause, results: list[Any]) -> None:
        self.cause = cause
        self.results = results  # Of the requests before the one that was stopped.


class Sandbox:
    """`job` is a file with a function `answer`. One process serves it until it must be stopped."""

    def __init__(self, job: Path, purpose: str, advice: str) -> None:
        self._job, self._purpose, self._advice = job, purpose, advice
        self._worker: _Worker | None = None
        self._lock = threading.Lock()
        atexit.register(self.close)

    def ask(self, requests: Sequence[object], seconds: float, memory_bytes: int) -> list[Any]:
        """Return the result of each request. They share `seconds` of processor time."""
        with self._lock:
            worker, self._worker = self._worker or self._start(memory_bytes), None
            try:
                results = worker.ask(requests, seconds, memory_bytes)
            except BaseException as error:
                worker.close()
                if isinstance(error, TimeoutError):
                    message = f"The machine is too busy to {self._purpose}. Try again later."
                    raise EnvironmentFailure(message) from None
                raise
            self._worker = worker
            return results

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    def _start(self, memory_bytes: int) -> "_Worker":
        try:
            return _Worker(self._job, memory_bytes)
        except _PROCESS_ERRORS as error:
            raise EnvironmentFailure(
                f"Cannot start {sys.executable} to {self._purpose}.\n{self._advice}"
            ) from error


class _Worker:
    """One run of `_sandbox_process.py`."""

    def __init__(self, job: Path, memory_bytes: int) -> None:
        script = Path(__file__).with_name("_sandbox_process.py")
        self._process = subprocess.Popen(
            [sys.executable, "-P", script, job, str(memory_bytes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # It must outlive a Ctrl-C, as a chat does.
        )
        assert self._process.stdin and self._process.stdout
        self._requests = self._process.stdin
        # Only a thread can wait on a pipe with a timeout on every platform.
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(self._process.stdout,), daemon=True).start()
        # In a virtual environment on Windows, the process started is only a launcher.
        self._interpreter = psutil.Process(int(self._lines.get()))

    def ask(self, requests: Sequence[object], seconds: float, memory_bytes: int) -> list[Any]:
        results: list[Any] = []
        patience = max(seconds, 1) * _PATIENCE
        lines = [json.dumps([patience + 1, each], default=str).encode() for each in requests]
        try:
            limit, deadline = self._seconds_used() + seconds, time.monotonic() + patience
            for line in lines:
                self._requests.write(line + b"\n")
                self._requests.flush()
                reply = self._reply(limit, deadline, memory_bytes)
                if "exceeded" in reply:
                    raise JobStopped(reply["exceeded"], results)
                results.append(reply["result"])
        except TimeoutError:
            raise
        except _PROCESS_ERRORS as error:
            raise JobStopped("crash", results) from error
        return results

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._requests.close()

    def _reply(self, limit: float, deadline: float, memory_bytes: int) -> dict[str, Any]:
        while self._seconds_used() <= limit:
            with suppress(queue.Empty):
                return dict(json.loads(self._lines.get(timeout=_WATCH_SECONDS)))
            if self._interpreter.memory_info().rss > memory_bytes:
                return {"exceeded": "memory"}
            if time.monotonic() > deadline:
                raise TimeoutError
        return {"exceeded": "time"}

    def _seconds_used(self) -> float:
        times = self._interpreter.cpu_times()
        return times.user + times.system

    def _listen(self, replies: IO[bytes]) -> None:
        with replies:
            for line in replies:
                self._lines.put(line)
        self._lines.put(b"")
