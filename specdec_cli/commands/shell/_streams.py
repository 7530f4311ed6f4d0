"""Makes stdout and stderr safe to write to, however the shell has left them."""

import io
import os
import sys
from pathlib import Path
from typing import Any


class _Diagnostics(io.FileIO):
    """A stderr that ignores a full disk, since a lost note must not change how the run ends."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError:
            return len(data)


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # As after `2>&-`.
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        elif name == "stderr" and not stream.isatty():
            file = io.BufferedWriter(_Diagnostics(stream.fileno(), "w", closefd=False))
            sys.stderr = io.TextIOWrapper(file, "utf-8", stream.errors, line_buffering=True)
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
