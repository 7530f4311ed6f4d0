"""Files named on the command line, where `-` is stdin."""

import os
import select
import stat
import sys
from pathlib import Path

from specdec_cli._errors import BadInput
from specdec_cli._textfiles import read_stream, read_text

STDIN = Path("-")
# About two million tokens, which is more than models are trained to read.
MAX_PROMPT_BYTES = 8 * 2**20


def name_of(path: Path) -> str:
    return "stdin" if path == STDIN else str(path)


def is_stdin(path: Path) -> bool:
    return path in (STDIN, Path("/dev/stdin"), Path("/dev/fd/0"))


def read_source(path: Path, *, what: str) -> str:
    if path != STDIN:
        return read_text(path, limit=MAX_PROMPT_BYTES, what=what)
    if sys.stdin is None:
        raise BadInput(f"stdin is closed, so the {what} cannot come from it. Name a file instead.")
    return read_stream(sys.stdin.buffer, name="stdin", limit=MAX_PROMPT_BYTES, what=what)


def stdin_has_piped_data() -> bool:
    """Return whether data is waiting, and leave it for the shell's next `read`."""
    if sys.stdin is None:
        return False
    try:
        descriptor = sys.stdin.fileno()
        mode = os.fstat(descriptor).st_mode
        return (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)) and _bytes_waiting(descriptor) > 0
    except (OSError, ValueError):
        return False


def stdin_has_writer() -> bool:
    """Whether stdin is an empty pipe that some program may still write to."""
    if sys.stdin is None or sys.platform == "win32":
        return False
    try:
        is_pipe = stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode)
        return is_pipe and not select.select([sys.stdin], [], [], 0)[0]
    except (OSError, ValueError):
        return False


def _bytes_waiting(descriptor: int) -> int:
    # select() would not do: it also calls an empty pipe ready once its writer has gone.
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        return int(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0])
    import fcntl
    import termios

    return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
