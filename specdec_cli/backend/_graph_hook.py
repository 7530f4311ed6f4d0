"""Sees llama.cpp's graph as it runs on a CPU, to change where it reads but not what it computes."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from specdec_cli.backend import _ggml, _library
from specdec_cli.backend._cache_layout import ByHead
from specdec_cli.backend._ggml import Tensor
from specdec_cli.backend._library import llama
from specdec_cli.backend._striper import Striper
from specdec_cli.backend._weights import Weights


def can_hook(weights: Weights) -> bool:
    """Only x86 has been measured, and other devices have kernels of their own."""
    on_x86 = "AVX2 = 1" in _library.build()["features"]
    return on_x86 and not weights.placement.devices and _ggml.usable()


class GraphHook:
    """Give `callback` to a context as its `cb_eval`, and make that context's calls with `run`."""

    def __init__(self, striper: Striper | None, layout: ByHead | None) -> None:
        self.callback = llama.ggml_backend_sched_eval_callback(self._visit)
        self._striper = striper
        self._layout = layout
        self._striping: Striper | None = None  # For the call under way.
        self._threads = 1
        self._failures: list[Exception] = []

    def run(self, call: Callable[[], int], width: int, threads: int) -> int:
        self._striping = self._striper if self._striper and width in self._striper.widths else None
        self._threads, self._failures = threads, []
        with _signals_deferred():
            status = call()
            if self._striping:
                self._striping.give_back()
        if self._failures:
            raise self._failures[0]
        return status

    def _visit(self, address: int, asking: bool, _user_data: object) -> bool:
        """llama.cpp asks whether to pause after each node, and at a pause whether to go on."""
        try:
            if asking and self._layout:
                self._layout.apply(Tensor.from_address(address))
            if not self._striping:
                return False
            if asking:
                return self._striping.take(address, self._threads)
            self._striping.compute(address, self._threads)
        except Exception as failure:  # ctypes would swallow it, and the logits would be wrong.
            self._failures.append(failure)
            return False
        return True


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Ctrl-C inside a callback would be lost, and could leave a node half changed."""
    heard: list[int] = []
    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if callable(handler := signal.getsignal(number)):
                        handlers.callback(signal.signal, number, handler)
                        signal.signal(number, lambda caught, _frame: heard.append(caught))
            yield
    finally:
        if heard:
            signal.raise_signal(heard[0])
