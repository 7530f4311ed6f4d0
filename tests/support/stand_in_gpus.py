"""The CPU in a GPU's place, so that what is written for GPUs runs on real llama.cpp."""

import random
from ctypes import c_int, c_void_p

from specdec_cli.backend import _library
from specdec_cli.backend._context import Context
from specdec_cli.backend.calibration import _device_timing
from specdec_cli.backend.placement import _devices

GB = 10**9


def stand_in_gpu(free=8 * GB, total=None, name="CUDA0"):
    """llama.cpp offloads to whatever device it is given, its CPU included."""
    _library.load()
    cpu = _library.ggml("ggml_backend_dev_by_type", c_void_p, c_int)(0)
    return _devices.Device(cpu, "cuda", name, "A stand-in", int(free), int(total or free))


def plug_in(monkeypatch, *gpus):
    monkeypatch.setattr(_devices, "accelerators", lambda: gpus)


def flat_curve(width):
    return 5e-3 * (1 + 0.008 * (width - 1))


class SimulatedCuda:
    """CUDA's ways, as its source has them, laid over real calls.

    The kernel, and so the logits, changes at each of `kernels_from`. A call takes `curve(width)`,
    and longer twice after llama.cpp's own counter shows a new graph. Calibration sees that clock.
    """

    def __init__(self, monkeypatch, kernels_from=(2, 5), curve=flat_curve, cold=(2e-3, 1e-3)):
        self.curve, self.noise, self.now, self.dice = curve, 0.0, 0.0, random.Random(0)
        self.offset = lambda width, position: sum(width >= first for first in kernels_from)
        self.calls = []  # The context, the width, and whether the graph was built.
        decode, slowed = Context.decode, {}

        def simulated(context, tokens, position, rows):
            builds, width = context.graph_builds, len(tokens)
            logits = decode(context, tokens, position, rows)
            built = context.graph_builds > builds
            self.calls.append((context, width, built))
            if built:
                slowed[context] = iter(cold)
            seconds = self.curve(width) + next(slowed.get(context, iter(())), 0.0)
            self.now += seconds * (1 + self.noise * self.dice.random())
            return logits + 0.01 * self.offset(width, position)

        monkeypatch.setattr(Context, "decode", simulated)
        monkeypatch.setattr(_device_timing, "perf_counter", lambda: self.now)
        plug_in(monkeypatch, stand_in_gpu())
