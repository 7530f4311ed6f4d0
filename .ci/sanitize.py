"""Compiles the kernels with warnings as errors, and tests them under ASan and UBSan. Needs GCC."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from specdec_cli.backend.native import _build

WARNINGS = ("-Wall", "-Wextra", "-Werror")
SANITIZERS = ("-Og", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
TESTS = f"""
import pathlib, sys, pytest
from {_build.__package__} import _build
_build.LIBRARY = pathlib.Path(sys.argv[1])
sys.exit(pytest.main(sys.argv[2:]))
"""
# A sanitizer ends the process, and its report must not die in pytest's capture.
SELECTION = ("tests/native", "-q", "--capture=sys", "-m", "not weights")
SELECTION += ("-k", "not (fallback or layouts or test_build)")


def runtime(name):
    return subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()


def main():
    variables = {
        # Python is not instrumented, and ASan must find C++'s exceptions when it starts.
        "LD_PRELOAD": f"{runtime('libasan.so')} {runtime('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, _build.LIBRARY.name)
        try:
            _build.build(library, [*WARNINGS, *SANITIZERS, "-DQUICK_TO_COMPILE"])
        except _build.BuildFailed as error:
            return str(error)
        command = [sys.executable, "-c", TESTS, library, *SELECTION, *sys.argv[1:]]
        return subprocess.run(command, env=os.environ | variables).returncode


if __name__ == "__main__":
    sys.exit(main())
