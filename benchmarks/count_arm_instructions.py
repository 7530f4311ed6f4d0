"""Counts the instructions of the NEON products, and of llama.cpp's repacked ones, under QEMU.

    python benchmarks/count_arm_instructions.py LLAMA_CPP_SOURCE

It needs the packages that .ci/emulate.py needs. A count is not a time: it says only whether the
compiler made tight code. Rounding the inputs is left out on both sides.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from specdec_cli.backend.native import _build

COMPILER = "aarch64-linux-gnu-g++"
# Each instruction then leaves a line in the log, which ends with the name of its function.
TRACE = ("qemu-aarch64", "-cpu", "max", "-singlestep", "-d", "exec,nochain", "-D")


def program_in(folder, ggml):
    ours = [*_build.FLAGS, *_build.INSTRUCTION_SETS["neon"][1].split(), f"-I{_build.FOLDER}"]
    theirs = ["-O3", "-DNDEBUG", "-march=armv8.2-a+dotprod+i8mm+fp16", "-ffunction-sections"]
    theirs += [f"-I{ggml / name}" for name in ("include", "src", "src/ggml-cpu")]
    for command in (
        [*ours, "-c", _build.FOLDER / "isa/neon.cpp"],
        [*theirs, "-c", ggml / "src/ggml-cpu/arch/arm/repack.cpp"],
        [*ours, Path(__file__).with_suffix(".cpp").absolute(), "neon.o", "repack.o", "-static",
         "-Wl,--gc-sections,--unresolved-symbols=ignore-all"],
    ):  # fmt: skip
        subprocess.run([COMPILER, *command], cwd=folder, check=True)
    return folder / "a.out"


def counts_between_marks(log):
    with log.open() as lines:
        marks = [number for number, line in enumerate(lines) if line.endswith(" mark\n")]
    return [last - first for first, last in zip(marks[::2], marks[1::2], strict=True)]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        program = program_in(Path(scratch), Path(sys.argv[1], "ggml").absolute())
        log = Path(scratch, "log")
        cases = subprocess.check_output([*TRACE, log, program], text=True).splitlines()
        counts = counts_between_marks(log)
    table = defaultdict(dict)
    for case, count in zip(cases, counts, strict=True):
        name, kernels, tokens, products = case.split("\t")
        table[name, kernels][tokens] = f"{256 * count / int(products):.0f}"
    widths = list(next(iter(table.values())))
    print("Instructions for 256 weights and one token, by the tokens in the batch\n")
    print(f"| Format | Kernels | {' | '.join(widths)} |\n{'|---' * (len(widths) + 2)}|")
    for names, cells in table.items():
        print(f"| {' | '.join([*names, *(cells.get(width, '') for width in widths)])} |")


if __name__ == "__main__":
    main()
