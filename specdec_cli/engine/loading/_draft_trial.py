"""Runs a draft once in a process of its own, before it is first used unasked.

llama.cpp aborts the whole process over some faults in a file, such as a repeated token.
"""

import hashlib
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from specdec_cli import _storage
from specdec_cli._errors import BadInput, EnvironmentFailure, SpecdecError
from specdec_cli._reporter import Reporter, SilentReporter
from specdec_cli.backend import _kernels, _library
from specdec_cli.backend._context import Context
from specdec_cli.backend._weights import Weights
from specdec_cli.backend.placement._devices import Placement
from specdec_cli.models.gguf._header import Header, read_header

_MOST_SECONDS = 120
_INCONCLUSIVE = (1, -2, -9, -15)  # Python failed, or SIGINT, SIGKILL or SIGTERM came from outside.


def passes_trial(file: Header, reporter: Reporter) -> bool:
    """The verdict is kept until the file or llama.cpp changes, so a failure is told only once."""
    key = repr((file.fingerprint, file.path.stat().st_mtime_ns, _library.build_fingerprint()))
    name = f"draft-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    passed, failed = (_storage.home() / "trials" / f"{name}.{end}" for end in ("passed", "failed"))
    if passed.exists() or failed.exists():
        return passed.exists()
    try:
        with reporter.task(f"Trying {file.name} as a draft"):
            _run_apart(file.path)
    except SpecdecError as error:
        reporter.notice(f"Not drafting with {file.name}: {error}")
        if isinstance(error, BadInput):
            _keep(failed)
        return False
    _keep(passed)
    return True


def _keep(verdict: Path) -> None:
    with suppress(OSError), _storage.replacing(verdict) as scratch:
        scratch.touch()


def _run_apart(path: Path) -> None:
    """Raises `BadInput` if the file is at fault, and `EnvironmentFailure` if the machine may be."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_MOST_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EnvironmentFailure(f"its trial run did not finish ({error}).") from None
    cause = child.stdout.decode(errors="replace").partition("\n")[0]
    if cause and child.returncode == EnvironmentFailure.exit_code:
        raise EnvironmentFailure(cause)
    if child.returncode in _INCONCLUSIVE:
        raise EnvironmentFailure("its trial run did not finish.")
    if child.returncode:
        raise BadInput(cause or f"llama.cpp crashes on {path}.")


def _decode_a_token(path: Path) -> None:
    _library.load()
    weights = Weights(read_header(path), Placement(), SilentReporter(), draft=True)
    with closing(weights), closing(Context(weights, _kernels.FLASH_UNPACKED, 1, 1)) as context:
        context.decode([0], 0, rows=1)


if __name__ == "__main__":
    try:
        _decode_a_token(Path(sys.argv[1]))
    except SpecdecError as failure:
        sys.stdout.buffer.write(str(failure).encode(errors="replace"))
        sys.exit(failure.exit_code)
