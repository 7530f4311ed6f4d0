"""Holds the instruction sets that this processor may lack to the kernels' digests.

    python .ci/emulate.py [--clang]

Arm's library is cross-compiled and run under QEMU. QEMU has neither VNNI nor AVX-512, so those two
files are compiled with the missing instructions modelled in plain code, which checks their source
but not their machine code. It needs Debian's g++-aarch64-linux-gnu, qemu-user and libsimde-dev.
"""

import argparse
import difflib
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from specdec_cli.backend.native import _build

DIGESTS = Path(__file__).parents[1] / "tests/native/digests"
WARNINGS = ("-Wall", "-Wextra", "-Werror")
NOT_ON_THIS_PROCESSOR = 77
ARM = "aarch64-linux-gnu"
QEMU = ("qemu-aarch64", "-L", f"/usr/{ARM}", "-cpu")
# For each instruction set, a core that has it and one that just lacks it.
ARM_CORES = {"neon": ("cortex-a76", "cortex-a72")}
MODELLED = ("avxvnni", "avx512")


def compile_to(output, compiler, *arguments):
    command = [*compiler, *_build.FLAGS, f"-I{_build.FOLDER}", *arguments, "-o", output]
    subprocess.run(command, check=True)
    return output


def has_released_bits(name, how, command):
    found = subprocess.run([*command, name], stdout=subprocess.PIPE, text=True).stdout
    expected = (DIGESTS / "expected.txt").read_text()
    print(f"{name}, {how}: {'the released bits' if found == expected else 'WRONG'}")
    for line in difflib.unified_diff(expected.splitlines(), found.splitlines(), n=0, lineterm=""):
        print(line)
    return found == expected


def is_refused(name, core, command):
    refused = subprocess.run([*command, name]).returncode == NOT_ON_THIS_PROCESSOR
    print(f"{name}, on an emulated {core}: {'refused' if refused else 'NOT REFUSED'}")
    return refused


def check_arm(folder, clang):
    compiler = ["clang++", f"--target={ARM}"] if clang else [f"{ARM}-g++"]
    os.environ["CXX"] = " ".join(compiler)
    library = folder / "arm.so"
    del _build.INSTRUCTION_SETS["scalar"]  # The tests check it, and it is slow to compile.
    _build.build(library, WARNINGS)
    program = compile_to(folder / "arm", compiler, "-O1", DIGESTS / "digests.cpp", "-ldl")
    for name, (core, older) in ARM_CORES.items():
        yield has_released_bits(name, f"on an emulated {core}", [*QEMU, core, program, library])
        yield is_refused(name, older, [*QEMU, older, program, library])


def check_modelled(folder, clang):
    compiler = ["clang++" if clang else "c++"]
    program = compile_to(folder / "x86", compiler, "-O0", DIGESTS / "digests.cpp", "-ldl")
    avx2 = _build.INSTRUCTION_SETS["avx2"][1].split()
    flags = [*avx2, "-Og", "-DQUICK_TO_COMPILE", "-Wno-psabi", "-include", DIGESTS / "modelled.h"]
    for name in MODELLED:
        source = _build.FOLDER / f"isa/{name}.cpp"
        library = compile_to(folder / f"{name}.so", compiler, *flags, "-shared", source)
        yield has_released_bits(name, "with modelled instructions", [program, library])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang", action="store_true", help="compile with Clang, not GCC")
    clang = parser.parse_args().clang
    checks = [check_arm, check_modelled] if platform.machine() == "x86_64" else [check_arm]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        try:
            results = list(pool.map(list, [check(Path(scratch), clang) for check in checks]))
        except (_build.BuildFailed, subprocess.CalledProcessError, OSError) as error:
            return str(error)
    return 0 if all(map(all, results)) else 1


if __name__ == "__main__":
    sys.exit(main())
