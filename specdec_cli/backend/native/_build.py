"""Compiles the kernels. It runs during `pip install`, so it may use only the standard library."""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).parent
LIBRARY = FOLDER / "libspecdec.so"
FAILURE = FOLDER / "build-failure.txt"
# For compiling llama.cpp again. A wheel has it here, and a checkout at its root.
LEAN_TOOLCHAIN = FOLDER / "lean.cmake"
if not LEAN_TOOLCHAIN.exists():
    LEAN_TOOLCHAIN = FOLDER.parents[2] / LEAN_TOOLCHAIN.name
COMPILER_ADVICE = (
    "Debian and Ubuntu: apt install build-essential; Fedora: dnf install gcc-c++; "
    "macOS: xcode-select --install"
)

# Fusing a multiplication with an addition must be our choice, or the bits would be the compiler's.
FLAGS = ("-std=c++17", "-O2", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing")
_QUIET_EXPORTS = ("-fvisibility=hidden", "-fvisibility-inlines-hidden")
_AVX2 = "-mavx2 -mfma -mf16c"
# Fastest first. Each is isa/NAME.cpp, with the macro of its architecture and its compiler flags.
INSTRUCTION_SETS = {
    "avx512": ("__x86_64__", f"{_AVX2} -mavx512f -mavx512bw -mavx512vl -mavx512dq -mavx512vnni"),
    "avxvnni": ("__x86_64__", f"{_AVX2} -mavxvnni"),
    "avx2": ("__x86_64__", _AVX2),
    "neon": ("__aarch64__", "-march=armv8.2-a+dotprod"),
    "scalar": ("__cplusplus", ""),
}


class BuildFailed(Exception):
    pass


def sources_digest() -> str:
    """The library holds this, so one that is older than a checkout's sources is noticed."""
    digest = hashlib.sha256()
    for path in sorted([*FOLDER.rglob("*.cpp"), *FOLDER.rglob("*.h")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def compiler_command() -> list[str]:
    # On a Mac that runs Python under Rosetta, the compiler's own default may be the other one.
    architecture = ["-arch", platform.machine()] if sys.platform == "darwin" else []
    return [*shlex.split(os.environ.get("CXX") or "c++"), *architecture, *FLAGS]


def build(library: Path, more_flags: Sequence[str] = ()) -> None:
    compiler = [*compiler_command(), *_QUIET_EXPORTS, *more_flags]
    # The linker keeps the first copy of an inline function, so the plainest code comes first.
    sources: dict[str, Sequence[str]] = {
        str(path.relative_to(FOLDER)): () for path in sorted(FOLDER.glob("graph/*.cpp"))
    }
    sources["graph/seam.cpp"] = [f'-DSOURCES_DIGEST="{sources_digest()}"']
    for name, (architecture, flags) in reversed(INSTRUCTION_SETS.items()):
        if _can_target([*compiler, *flags.split()], architecture):
            sources[f"isa/{name}.cpp"] = flags.split()

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = [str(Path(scratch, f"{number}.o")) for number in range(len(sources))]
        commands = [
            [*compiler, *flags, "-I.", "-c", source, "-o", output]
            for (source, flags), output in zip(sources.items(), objects, strict=True)
        ]
        list(pool.map(_run, reversed(commands)))
        library.unlink(missing_ok=True)  # A running process may have it mapped.
        _run([*compiler, "-shared", *objects, "-o", str(library.absolute())])


def _can_target(compiler: Sequence[str], architecture: str) -> bool:
    """False for another architecture, and for a compiler that is too old for its flags."""
    try:
        return architecture in _run([*compiler, "-dM", "-E", "-x", "c++", os.devnull]).split()
    except BuildFailed:
        return False


def _run(command: Sequence[str]) -> str:
    try:
        return subprocess.check_output(command, cwd=FOLDER, stderr=subprocess.PIPE, text=True)
    except OSError as error:
        raise BuildFailed(
            f"the C++ compiler {command[0]} did not start: {error.strerror}"
        ) from error
    except subprocess.CalledProcessError as error:
        raise BuildFailed(f"{command[0]} failed\n{error.stderr}") from error
