"""Sees llama.cpp's graph as it runs on a CPU, to change where it reads but not what it computes."""

import sys
from collections.abc import Callable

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

    def run(self, call: Callable[[], int], width: int, threads: int) -> int:
        # ctypes swallows what a callback raises, Ctrl-C included, and the logits would be wrong.
        swallowed: list[sys.UnraisableHookArgs] = []
        hook = sys.unraisablehook
        self._striping = self._striper if self._striper and self._striper.suits(width) else None
        self._threads = threads
        try:
            sys.unraisablehook = swallowed.append
            status = call()
        finally:
            sys.unraisablehook = hook
            if self._striping:
                self._striping.give_back()
        if swallowed:
            raise swallowed[0].exc_value or swallowed[0].exc_type
        return status

    def _visit(self, address: int, asking: bool, _user_data: object) -> bool:
        """llama.cpp asks whether to pause after each node, and at a pause whether to go on."""
        if not asking:
            if self._striping:
                self._striping.compute(address, self._threads)
            return True
        if self._layout:
            self._layout.apply(Tensor.from_address(address))
        return self._striping is not None and self._striping.take(address, self._threads)
