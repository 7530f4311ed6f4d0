"""Where specdec keeps its own files, and how it writes them whole or not at all."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import psutil


def home() -> Path:
    """The folder of converted models, calibration and user profiles. It may not exist yet."""
    chosen = os.environ.get("SPECDEC_HOME")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_data_path("specdec", appauthor=False)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch_for(path)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Raise the OSError that `replacing` would meet."""
    scratch = _scratch_for(path)
    scratch.touch()
    scratch.unlink()


def _scratch_for(path: Path) -> Path:
    _remove_abandoned(path)
    return path.with_name(f"{path.name}.{os.getpid()}.partial")


def _remove_abandoned(path: Path) -> None:
    """What a killed run left half written."""
    for scratch in path.parent.glob(f"{glob.escape(path.name)}.*.partial"):
        owner = scratch.name[len(path.name) + 1 :].removesuffix(".partial")
        with suppress(OSError, OverflowError):
            if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                scratch.unlink()
