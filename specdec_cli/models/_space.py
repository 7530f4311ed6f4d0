"""Disk space: how sizes are written, and the check before a large file is made."""

import shutil
from pathlib import Path

from specdec_cli._errors import EnvironmentFailure


def format_size(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"


def require_space(folder: Path, needed: int, *, purpose: str, variable: str) -> None:
    """Fail unless `needed` bytes are free for `folder`, which `variable` can move."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if free < needed:
        raise EnvironmentFailure(
            f"{purpose} needs {format_size(needed)} in {folder}, and {format_size(free)} is free. "
            f"Free some space, or set {variable} to a folder on a larger disk."
        )
