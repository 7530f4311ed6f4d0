"""Times one thread's matrix product in each format, native against llama.cpp's, in turns.

    python -m benchmarks.time_formats [TOKENS ...]

The matrix stays in the processor's caches, so this shows the arithmetic and not the memory.
llama.cpp reads its weights in place here, as under `--kernels flash-unpacked`.
"""

import sys
import time
from contextlib import closing

import numpy as np

from specdec_cli.backend.native._library import NativeModel, instruction_set
from tests.support.ggml_graphs import Graph, Type
from tests.support.weight_formats import FORMATS, uneven, weights_in

ROWS, COLUMNS, REPEATS = 4096, 2048, 15


def speed_up(kind, tokens):
    dice = np.random.default_rng(0)
    stored = np.tile(weights_in(kind, dice, 32, COLUMNS), (ROWS // 32, 1))
    with closing(NativeModel(2 * stored.nbytes)) as native, Graph() as graph:
        weights = graph.tensor(stored, kind, COLUMNS, mapped=True)
        node = graph.node("mul_mat", weights, graph.tensor(uneven(dice, tokens, COLUMNS)))
        best = {native: np.inf, None: np.inf}
        for _ in range(REPEATS):
            for model in best:
                began = time.perf_counter()
                graph.compute(node, model)
                best[model] = min(best[model], time.perf_counter() - began)
        return best[None] / best[native]


def main():
    widths = sys.argv[1:] or ["1", "8"]
    print(f"Speed of {instruction_set()} over llama.cpp's, by the tokens in the batch\n")
    print(f"| Format | {' | '.join(widths)} |\n{'|---' * (len(widths) + 1)}|")
    for name in FORMATS:
        cells = [f"{speed_up(Type[name], int(width)):.2f}" for width in widths]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
