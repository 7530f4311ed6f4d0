"""Times a head, and checks that giving it hidden states leaves the target's bits alone."""

import random
import time
from contextlib import closing
from dataclasses import replace

import numpy as np

from specdec_cli._errors import BadInput
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._cores import idle_cores
from specdec_cli.backend._kernels import BY_NAME, NATIVE
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._runner import Runner
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.calibration._cache import Calibration, CalibrationCache
from specdec_cli.backend.heads._head import Head
from specdec_cli.backend.heads._kinds import open_head
from specdec_cli.backend.native import _library as native
from specdec_cli.decoding._costs import Costs
from specdec_cli.decoding._sampling import Logits

_DEPTH = 72  # Attention changes kernel at 64 rows.
_SIZES = (1, 2, 3, 5, 8, 1)
_TIMED_ROUNDS = 8
_UNDISTURBED_SHARE = 0.8  # Of the threads' cores, those that a quiet machine has idle.
_RETIMINGS = 2


def calibrate_head(
    weights: Weights, target: Weights, calibration: Calibration, threads: int
) -> Calibration:
    """Its costs are those of one call. It has exact sizes only if the target keeps its bits."""
    kernels, sizes = calibration.kernels, calibration.exact_sizes
    library = kernels == NATIVE.name and native.identity()
    partner = (target.file.fingerprint, str(target.placement), target.mapped)
    cache = CalibrationCache(weights, threads, ("head", partner, kernels, sizes, library))
    measured = cache.read()
    if not measured or (measured.retimings and idle_cores() > _UNDISTURBED_SHARE * threads):
        tries = measured.retimings - 1 if measured else _RETIMINGS
        # On a busy machine a head can seem too dear ever to be called, and so to be timed again.
        busy = not target.placement.devices and idle_cores() <= _UNDISTURBED_SHARE * threads
        measured = replace(_measure(weights, target, calibration, threads), retimings=busy * tries)
        cache.write(measured)
    # They are kept as shares of the target's call, and so follow it when that is timed again.
    shares, unit = measured.costs, calibration.costs.by_size[1]
    costs = Costs({1: unit * shares.by_size[1]}, prefill_per_token=unit * shares.prefill_per_token)
    return replace(measured, costs=costs)


def _measure(
    weights: Weights, target: Weights, calibration: Calibration, threads: int
) -> Calibration:
    sizes, dice = calibration.exact_sizes, random.Random(0)
    with closing(Context(target, BY_NAME[calibration.kernels], CHUNK, threads)) as context:
        invariant = calibration.batch_invariant or not sizes
        model = LlamaModel(Runner(context), sizes, batch_invariant=invariant)
        text = [dice.randrange(context.vocabulary) for _ in range(2 * _DEPTH)]
        with (
            closing(open_head(weights, model)) as head,
            weights.reporter.task(f"Checking the head of {weights.file.name} (once only)"),
        ):
            plain = _rows(model, None, text) if sizes else []
            exact = np.array_equal(plain, _rows(model, head, text))
            shares = _shares(model, head, weights, text)
    return Calibration(calibration.kernels, (1,) if exact else None, shares)


def _rows(model: LlamaModel, head: Head | None, text: list[int]) -> list[Logits]:
    model.reset()
    model.runner.feed(head)
    rows, length = [model.start(text[:_DEPTH])[0]], _DEPTH + 1
    for size in _SIZES:
        rows += map(np.copy, model.score(text[:length], text[length:][: size - 1], size))
        length += size
    return rows


def _shares(model: LlamaModel, head: Head, weights: Weights, text: list[int]) -> Costs:
    def first_guess(length: int) -> float:
        head.begin(text[:length])
        began = time.perf_counter()
        logits = head.logits([])
        if not np.isfinite(logits.max()):
            raise BadInput(
                f"The head in {weights.file.path} gives logits that are not numbers. The file is "
                "damaged or its arithmetic overflows: fetch it again, or use --draft lookup."
            )
        return time.perf_counter() - began

    steps, calls = [], []
    for length in range(_DEPTH + 1, _DEPTH + 1 + _TIMED_ROUNDS):
        began = time.perf_counter()
        next(model.score(text[:length], [], 1))
        steps.append(time.perf_counter() - began)
        calls.append(first_guess(length + 1))
    # What the states are does not change the time, so the target need not read again.
    head.consume(text[:_DEPTH], model.context.hidden(1, 1).repeat(_DEPTH, axis=0))
    each_state = max(first_guess(_DEPTH + 1) - min(calls), 1e-6) / _DEPTH
    return Costs({1: min(calls) / min(steps)}, prefill_per_token=each_state / min(steps))
