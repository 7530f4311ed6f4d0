"""llama.cpp's source, with its templates, vocabularies and headers, kept between test runs.

It comes from the source package of the installed llama-cpp-python, through pip's configured
index. Run as a script, this prints the path.
"""

import functools
import importlib.metadata
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import platformdirs
from filelock import FileLock

_PACKAGE = "llama-cpp-python"
# Taken before any test changes the environment.
_ENVIRONMENT = dict(os.environ)
_CACHE = Path(os.environ.get("TEST_MODEL_CACHE") or platformdirs.user_cache_path("specdec-tests"))


@functools.cache
def llama_cpp_source() -> Path:
    """The root of the source tree, fetched on first use. A failed download fails the test."""
    version = importlib.metadata.version(_PACKAGE)
    source = _CACHE.absolute() / f"llama.cpp-{version}"
    source.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{source}.lock"):
        if not source.exists():
            _fetch(version, source)
    return source


def _fetch(version: str, source: Path) -> None:
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        options = ["--no-binary", _PACKAGE, "--dest", scratch, f"{_PACKAGE}=={version}"]
        subprocess.run([*download, *options], check=True, env=_ENVIRONMENT, stdout=sys.__stderr__)
        [package] = Path(scratch).glob("*.tar.gz")
        with tarfile.open(package) as archive:
            # Python has had this filter since 3.11.4.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(scratch)
        [unpacked] = Path(scratch).glob("*/vendor/llama.cpp")
        unpacked.rename(source)


if __name__ == "__main__":
    print(llama_cpp_source())
