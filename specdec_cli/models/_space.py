"""Disk space: how sizes are written, and the check before a large file is made."""

import shutil
from pathlib import Path

from rich.filesize import decimal as format_size

from specdec_cli._errors import EnvironmentFailure

__all__ = ["format_size", "require_space"]


def require_space(folder: Path, needed: int, *, purpose: str, variable: str) -> None:
    """Fail unless `needed` bytes are free for `folder`, which `variable` can move."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if free < needed:
        raise EnvironmentFailure(
            f"{purpose} needs {format_size(needed)} in {folder}, and {format_size(free)} is free. "
            f"Free some space, or set {variable} to a folder on a larger disk."
        )
