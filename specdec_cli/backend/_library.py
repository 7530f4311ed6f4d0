"""Starting llama.cpp: its log, its aborts, and the ggml functions that the bindings leave out."""

import ctypes
import functools
import hashlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.backend._install import load_failure

try:
    import llama_cpp
except (ImportError, OSError, RuntimeError) as failure:
    raise EnvironmentFailure(load_failure(failure)) from failure

Result = TypeVar("Result")

# The bindings' annotations do not describe ctypes pointers well enough for a strict check.
llama: Any = llama_cpp

_LOG_ERROR = 4  # From ggml.h; the bindings' table of levels is out of date.
_STOPPING_SECONDS = 1.0
_errors: deque[str] = deque(maxlen=4)
_log_shown = threading.Event()
_abandoned = threading.Event()


def _on_log(level: int, text: bytes, _user_data: object) -> None:
    line = text.decode(errors="replace")
    if level == _LOG_ERROR:
        _errors.append(line.strip())
    if _log_shown.is_set():
        sys.stderr.write(line)


def _on_abort(message: bytes) -> None:
    """Exits with a reason, not a core dump, when llama.cpp gives up, as if an RPC server dies."""
    os.write(2, b"\nerror: llama.cpp gave up: " + message + b"\nRerun with -v for its log.\n")
    os._exit(EnvironmentFailure.exit_code)


_log_callback = llama.llama_log_callback(_on_log)
_abort_callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_on_abort)


@functools.cache
def load() -> None:
    llama.llama_log_set(_log_callback, None)
    ggml("ggml_set_abort_callback", ctypes.c_void_p, type(_abort_callback))(_abort_callback)
    llama.llama_backend_init()


def show_log() -> None:
    _log_shown.set()


def recent_errors() -> str:
    """Returns what llama.cpp logged as errors since the last call."""
    text = "; ".join(_errors)
    _errors.clear()
    return text


def exports(name: str) -> bool:
    return any(hasattr(library, name) for library in _ggml_libraries())


def ggml(name: str, result: Any, *arguments: Any) -> Any:
    library = next(library for library in _ggml_libraries() if hasattr(library, name))
    return ctypes.CFUNCTYPE(result, *arguments)((name, library))


@functools.cache
def _ggml_libraries() -> list[ctypes.CDLL]:
    loader = llama.llama_cpp.load_shared_library
    return [loader(name, _library_folder()) for name in ("ggml", "ggml-base")]


def _library_folder() -> Path:
    return Path(llama.llama_cpp._base_path)


def build() -> dict[str, str]:
    load()
    return {
        "llama_cpp_python": llama.__version__,
        "features": llama.llama_print_system_info().decode().strip(" |"),
    }


def build_fingerprint() -> str:
    """Returns a digest of what may choose other kernels: the libraries and their variables."""
    libraries = [
        (path.name, path.stat().st_size, path.stat().st_mtime_ns)
        for path in sorted(_library_folder().glob("*ggml*"))
    ]
    variables = sorted(
        item for item in os.environ.items() if item[0].startswith(("GGML_", "LLAMA_"))
    )
    return hashlib.sha256(repr((build(), libraries, variables)).encode()).hexdigest()


def interruptible(call: Callable[[], Result], stop: Callable[[], None] | None = None) -> Result:
    """Runs a long native call on a worker thread, so that Ctrl-C is heard at once.

    `stop` asks the call to return early. One that does not is abandoned.
    """
    outcome: Future[Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    worker = threading.Thread(target=work, daemon=True)
    try:
        worker.start()
        # Not `join`: once that is interrupted, Python 3.11 takes the thread for finished.
        while not outcome.done():
            wait([outcome], 0.2)  # On Windows a wait without a timeout is deaf to Ctrl-C.
    except KeyboardInterrupt:
        _abandoned.set()
        if stop and worker.ident:
            stop()
            if wait([outcome], _STOPPING_SECONDS).done:
                _abandoned.clear()
        raise
    return outcome.result()


def safe_to_free() -> bool:
    """Returns False once an interrupted call may still be running on native memory."""
    return not _abandoned.is_set()
