"""A model's raw logits, with no calibration or session around them."""

from contextlib import closing, contextmanager
from itertools import cycle

import numpy as np

from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._context import Context
from specdec_cli.backend._kernels import NATIVE
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.placement._devices import Placement
from specdec_cli.models.gguf._header import read_header


@contextmanager
def context_of(path, kernels=NATIVE, threads=1, slots=1, **options):
    with (
        closing(Weights(read_header(path), Placement(), SilentReporter(), **options)) as weights,
        closing(Context(weights, kernels, 400, threads, slots=slots)) as context,
    ):
        yield context


def logits_in_calls(context, tokens, widths):
    """By position, from calls whose widths go round. A long call gives only its last rows."""
    context.clear()
    found, done, widths = {}, 0, cycle(widths)
    while part := tokens[done : done + next(widths)]:
        rows = np.array(context.decode(part, done, rows=min(len(part), context.largest_batch)))
        done += len(part)
        found |= dict(enumerate(rows, done - len(rows)))
    return found
