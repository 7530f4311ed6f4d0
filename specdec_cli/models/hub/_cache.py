"""Where the hub's files lie on this machine, and what specdec notes about them.

The client's own look-ups take a quarter of a second to import, so a model that is already on disk
is found by the cache's documented layout. Downloading and deleting are left to the client.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from specdec_cli._storage import home, replacing
from specdec_cli.models._reference import HubReference, stays_inside

# CI systems leave unset variables empty, which the client would read as the current folder.
for _name in ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME"):
    if os.environ.get(_name) == "":
        del os.environ[_name]

from huggingface_hub import constants  # noqa: E402

_COMMIT = re.compile(r"[0-9a-f]{40}")


def cache_root() -> Path:
    return Path(constants.HF_HUB_CACHE).resolve()


def offline_by_variable() -> bool:
    return constants.is_offline_mode()


def repo_folder(repo: str, root: Path | None = None) -> Path:
    return (root or cache_root()) / f"models--{repo.replace('/', '--')}"


def snapshot(repo: str, commit: str, root: Path | None = None) -> Path:
    return repo_folder(repo, root) / "snapshots" / commit


def files_in(folder: Path) -> list[str]:
    """The whole files of a snapshot: the client links a file only when it has all of it."""
    # Unlike Path's method, isfile does not raise for a file that may not be read.
    files = filter(os.path.isfile, folder.rglob("*"))
    return [path.relative_to(folder).as_posix() for path in files]


def known_commits(reference: HubReference, root: Path | None = None) -> list[str]:
    """The commits that the revision has stood for on this machine, the latest first."""
    if _COMMIT.fullmatch(reference.revision):
        return [reference.revision]
    found = [*_commits_in(_ref_path(reference, root)), *_commits_in(_history_path(reference))]
    return list(dict.fromkeys(found))


def remember(reference: HubReference, commit: str, *, is_current: bool) -> None:
    """Note a commit of the revision.

    The cache keeps only the current one, and would lose sight of a model when a later download
    moves the branch, or of a converted one when the cache is emptied.
    """
    if commit == reference.revision:
        return
    _write(_history_path(reference), "\n".join(dict.fromkeys([commit, *known_commits(reference)])))
    if is_current:
        _write(_ref_path(reference), commit)


def remember_names(reference: HubReference, names: Iterable[str]) -> None:
    """Keep a repository's list of files: only that tells which of them is its default."""
    _write(_names_path(reference), json.dumps({"version": 1, "files": list(names)}))


def known_names(reference: HubReference) -> list[str]:
    with suppress(OSError, ValueError):
        match json.loads(_names_path(reference).read_bytes()):
            case {"version": 1, "files": list(names)}:
                return [name for name in names if isinstance(name, str) and stays_inside(name)]
    return []


def write_receipt(path: Path) -> None:
    """Note that specdec downloaded this file of a snapshot. Other programs share the cache."""
    _write(receipt_path(path), _stamp(path))


def is_our_download(path: Path) -> bool:
    try:
        return receipt_path(path).read_text(encoding="ascii") == _stamp(path)
    except (OSError, ValueError):
        return False


def receipt_path(path: Path) -> Path:
    return home() / "receipts" / "v1" / f"{path.relative_to(cache_root())}.txt"


def _stamp(path: Path) -> str:
    """The time of the link itself, which changes if another program downloads the file again."""
    return str(path.lstat().st_mtime_ns)


def _write(path: Path, text: str) -> None:
    with suppress(OSError), replacing(path) as scratch:
        scratch.write_text(text, encoding="ascii")


def _names_path(reference: HubReference) -> Path:
    history = _history_path(reference)
    return home() / "listings" / history.parent.name / f"{history.name}.json"


def _ref_path(reference: HubReference, root: Path | None = None) -> Path:
    return repo_folder(reference.repo, root) / "refs" / reference.revision


def _history_path(reference: HubReference) -> Path:
    repo = reference.repo.replace("/", "--")
    return home() / "revisions" / repo / quote(reference.revision, safe="")


def _commits_in(path: Path) -> list[str]:
    try:
        return _COMMIT.findall(path.read_text(encoding="ascii", errors="replace"))
    except OSError:
        return []
