"""Where specdec keeps its own files, and how it writes files and lines whole or not at all."""

import glob
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

import platformdirs
import psutil

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._textfiles import standard_stream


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


class LineFile:
    """A file that grows by whole lines. One that was made and never used is removed again."""

    def __init__(self, path: Path, flag: str) -> None:
        """`flag` is the option that named it."""
        self._path, self._flag = path, flag
        self._unused = not os.path.lexists(path)
        stream = standard_stream(path)
        try:
            # Opened anew, a stream that is redirected to a file would be written at two positions.
            self._file = FileIO(os.dup(stream), "w") if stream else FileIO(path, "a")
        except OSError as error:
            raise BadInput(
                f"Cannot write {path}: {error.strerror}. "
                f"Give {flag} a file in a folder that exists and that you may write to."
            ) from error
        self._regular = not stream and stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)

    def keep(self, size: int) -> None:
        """Drop all but the first `size` bytes."""
        self._unused = False
        if self._regular:
            self._file.truncate(size)

    def append(self, line: str) -> None:
        """Write the whole line or none of it: a disk that fills takes a part before it refuses."""
        data, written, self._unused = line.encode(), 0, False
        try:
            while written < len(data):
                written += os.write(self._file.fileno(), data[written:])
        except OSError as error:
            if written and self._regular:
                self._file.truncate(self._file.tell() - written)
            raise EnvironmentFailure(
                f"Cannot write {self._path}: {error.strerror}. "
                f"Free some space, or give {self._flag} another file."
            ) from error

    def close(self) -> None:
        # Nothing is buffered, so closing can only repeat a failure that was reported.
        with suppress(OSError):
            self._file.close()
        if self._unused:
            self._path.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Raise the OSError that `replacing` would meet."""
    scratch = _scratch_for(path)
    scratch.touch()
    scratch.unlink()


def _scratch_for(path: Path) -> Path:
    _remove_abandoned(path)
    return path.with_name(f"{path.name}.{os.getpid()}.partial")


def _remove_abandoned(path: Path) -> None:
    """Remove the scratch files that killed runs left beside `path`."""
    for scratch in path.parent.glob(f"{glob.escape(path.name)}.*.partial"):
        owner = scratch.name[len(path.name) + 1 :].removesuffix(".partial")
        with suppress(OSError, OverflowError):
            if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                scratch.unlink()
