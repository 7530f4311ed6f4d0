"""Times a model's calls on the native kernels and on llama.cpp's, in turns.

python benchmarks/time_calls.py model.gguf [--depths 256 2048] [--kernels native flash draft]
"""

import argparse
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path

from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._context import CHUNK, Context
from specdec_cli.backend._cores import processor_name, usable_cores
from specdec_cli.backend._kernels import BY_NAME
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.placement._devices import Placement
from specdec_cli.models.gguf._header import read_header

# Those that lay the cache out alike, so that one can read the prompt for all.
KERNELS = {name: BY_NAME[name] for name in ("native", "flash", "flash-unpacked")}
KERNELS["draft"] = BY_NAME["native"]  # With a draft's smaller weights and head.


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--kernels", nargs="+", choices=KERNELS, default=["native", "flash"])
    parser.add_argument("--depths", nargs="+", type=int, default=[256, 2048])
    parser.add_argument("--widths", nargs="+", type=int, default=[1, 4, 8, 16])
    parser.add_argument("--prefill", type=int, default=128, help="tokens in that call; 0 for none")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--threads", type=int, default=usable_cores())
    return parser.parse_args()


def opened(name, options, stack):
    header = read_header(options.model)
    weights = Weights(header, Placement(), SilentReporter(), draft=name == "draft")
    stack.enter_context(closing(weights))
    context = Context(weights, KERNELS[name], max(options.depths) + CHUNK, options.threads)
    return stack.enter_context(closing(context))


def call(context, position, count, rows):
    began = time.perf_counter()
    context.decode([at % 997 for at in range(position, position + count)], position, rows)
    return time.perf_counter() - began


def medians(contexts, depth, options):
    shapes = [(width, width) for width in options.widths]
    shapes += [(options.prefill, 1)] if options.prefill else []
    seconds = defaultdict(list)
    for shape, _, name in product(shapes, range(options.repeats), contexts):
        seconds[name, shape].append(call(contexts[name], depth, *shape))
        contexts[name].trim(depth)
    return {
        name: [statistics.median(seconds[name, shape]) for shape in shapes] for name in contexts
    }


def main():
    options = arguments()
    print(f"{options.model.name}; {options.threads} threads of {processor_name()}; ms a call\n")
    columns = ["Context", "Kernels", *map(str, options.widths)]
    columns += ["Prefill, tokens/s"] if options.prefill else []
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    with ExitStack() as stack:
        contexts = {name: opened(name, options, stack) for name in options.kernels}
        (reader, *others), done = contexts.values(), 0
        for depth in sorted(options.depths):
            for position in range(done, depth, CHUNK):
                call(reader, position, min(CHUNK, depth - position), rows=1)
            done = depth
            for context in others:
                assert context.restore(reader.save(whole=True), depth, whole=True)
                if context.native:
                    context.native.recall([at % 997 for at in range(depth)])
            for name, seconds in medians(contexts, depth, options).items():
                cells = [f"{1000 * each:.1f}" for each in seconds[: len(options.widths)]]
                cells += [f"{options.prefill / seconds[-1]:.0f}"] if options.prefill else []
                print(f"| {depth} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
