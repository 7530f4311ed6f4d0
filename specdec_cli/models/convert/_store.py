"""Where converted models are kept: a folder for each source, and one inside it for each version."""

import hashlib
import os
from pathlib import Path

from specdec_cli._storage import home

# Raise this when conversion would write a different model for the same checkpoint.
_FORMAT_VERSION = 1


def converted_root() -> Path:
    return home() / "converted" / f"v{_FORMAT_VERSION}"


def path_for_repo(repo: str, commit: str, quant: str) -> Path:
    owner, name = repo.split("/")
    return converted_root() / f"{owner}--{name}" / commit / f"{name}-{quant}.gguf"


def path_for_folder(folder: Path, quant: str) -> Path:
    """A path that changes whenever a file of the checkpoint does."""
    folder = folder.resolve()
    stamps = [
        (path.name, path.stat().st_size, path.stat().st_mtime_ns)
        for path in sorted(folder.iterdir())
        if path.suffix in (".safetensors", ".json", ".jinja") and path.is_file()
    ]
    version = hashlib.sha256(os.fsencode(f"{folder}{stamps}")).hexdigest()[:16]
    return converted_root() / "local" / version / f"{folder.name}-{quant}.gguf"
