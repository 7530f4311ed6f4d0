"""Renders a chat template in the sandbox process, within limits on time, memory and size."""

import atexit
import json
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.datasets._sources import MAX_PROMPT_BYTES

MAX_SECONDS = 5.0
MAX_MEMORY_BYTES = 512 * 2**20
MAX_RENDERED_BYTES = 2 * MAX_PROMPT_BYTES
_WATCH_SECONDS = 0.01


class TemplateFailure(BadInput):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The model's chat template {cause}\n"
            "Use --raw to skip the template, and write the turns in the prompt yourself."
        )


class TemplateRefusal(TemplateFailure):
    """The template raised an error; with other messages it might not."""


def render(source: str, variables: Mapping[str, object]) -> str:
    request = {
        "source": source,
        "variables": variables,
        "seconds": MAX_SECONDS,
        "max_bytes": MAX_RENDERED_BYTES,
    }
    reply = _sandbox.ask(json.dumps(request, default=str).encode())
    if "error" in reply:
        raise TemplateRefusal(f"failed: {reply['error']}")
    if "exceeded" in reply:
        causes = {
            "time": f"did not finish within {MAX_SECONDS:g} seconds.",
            "memory": f"needed more than {MAX_MEMORY_BYTES // 2**20} MiB of memory.",
            "size": f"wrote more than {MAX_RENDERED_BYTES // 2**20} MiB of text.",
        }
        raise TemplateFailure(causes[reply["exceeded"]])
    return reply["text"]


class _Worker:
    """One run of `_sandbox.py`."""

    def __init__(self) -> None:
        script = Path(__file__).with_name("_sandbox.py")
        self._process = subprocess.Popen(
            [sys.executable, "-P", script, str(MAX_MEMORY_BYTES)],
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

    def _listen(self, replies: IO[bytes]) -> None:
        with replies:
            for line in replies:
                self._lines.put(line)
        self._lines.put(b"")

    def ask(self, request: bytes) -> dict[str, str]:
        self._requests.write(request + b"\n")
        self._requests.flush()
        deadline = time.monotonic() + MAX_SECONDS
        while True:
            with suppress(queue.Empty):
                return dict(json.loads(self._lines.get(timeout=_WATCH_SECONDS)))
            if self._interpreter.memory_info().rss > MAX_MEMORY_BYTES:
                return {"exceeded": "memory"}
            if time.monotonic() > deadline:
                return {"exceeded": "time"}

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._requests.close()


class _Sandbox:
    """Keeps one worker for all prompts, and replaces it after anything but a normal reply."""

    def __init__(self) -> None:
        self._worker: _Worker | None = None
        self._lock = threading.Lock()

    def ask(self, request: bytes) -> dict[str, str]:
        with self._lock:
            return self._ask(request)

    def _ask(self, request: bytes) -> dict[str, str]:
        worker, self._worker = self._worker or self._start(), None
        try:
            reply = worker.ask(request)
            if "exceeded" not in reply:
                self._worker = worker
            return reply
        except (OSError, ValueError, psutil.Error) as error:
            raise TemplateFailure("crashed the process that renders it.") from error
        finally:
            if self._worker is None:
                worker.close()

    def _start(self) -> _Worker:
        try:
            return _Worker()
        except (OSError, ValueError, psutil.Error) as error:
            raise EnvironmentFailure(
                f"Cannot start {sys.executable} to render the chat template.\n"
                "Check that it runs and can import jinja2, or use --raw to skip the template."
            ) from error

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None


_sandbox = _Sandbox()
atexit.register(_sandbox.close)
