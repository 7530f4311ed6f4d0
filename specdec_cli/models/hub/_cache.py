"""Reads the Hugging Face cache by its documented layout, without the slow import of its client."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from specdec_cli._storage import home, replacing
from specdec_cli.models._reference import HubReference, stays_inside

_COMMIT = re.compile(r"[0-9a-f]{40}")


def cache_root() -> Path:
    variables = os.environ
    hub_home = variables.get("HF_HOME") or Path(
        variables.get("XDG_CACHE_HOME") or "~/.cache", "huggingface"
    )
    chosen = variables.get("HF_HUB_CACHE") or variables.get("HUGGINGFACE_HUB_CACHE")
    return Path(os.path.expandvars(chosen or Path(hub_home, "hub"))).expanduser().resolve()


def offline_by_variable() -> bool:
    value = os.environ.get("HF_HUB_OFFLINE") or os.environ.get("TRANSFORMERS_OFFLINE") or ""
    return value.upper() in ("1", "ON", "YES", "TRUE")


def repo_folder(repo: str) -> Path:
    return cache_root() / f"models--{repo.replace('/', '--')}"


def snapshot(repo: str, commit: str) -> Path:
    return repo_folder(repo) / "snapshots" / commit


def files_in(folder: Path) -> list[str]:
    """The whole files of a snapshot: the client links a file only when it has all of it."""
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def known_commits(reference: HubReference) -> list[str]:
    """The commits that the revision has stood for on this machine, the latest first."""
    if _COMMIT.fullmatch(reference.revision):
        return [reference.revision]
    found = [*_commits_in(_ref_path(reference)), *_commits_in(_history_path(reference))]
    return list(dict.fromkeys(found))


def remember(reference: HubReference, commit: str, *, is_current: bool) -> None:
    """Note a commit of the revision.

    The cache keeps only the current one, and would lose sight of a model when a later download
    moves the branch, or of a converted one when the cache is emptied.
    """
    if commit == reference.revision:
        return
    history = dict.fromkeys([commit, *known_commits(reference)])
    with suppress(OSError), replacing(_history_path(reference)) as scratch:
        scratch.write_text("\n".join(history), encoding="ascii")
    if is_current:
        with suppress(OSError), replacing(_ref_path(reference)) as scratch:
            scratch.write_text(commit, encoding="ascii")


def remember_names(reference: HubReference, names: Iterable[str]) -> None:
    """Keep a repository's list of files: only that tells which of them is its default."""
    with suppress(OSError), replacing(_names_path(reference)) as scratch:
        scratch.write_text(json.dumps({"version": 1, "files": list(names)}), encoding="ascii")


def known_names(reference: HubReference) -> list[str]:
    with suppress(OSError, ValueError):
        match json.loads(_names_path(reference).read_bytes()):
            case {"version": 1, "files": list(names)}:
                return [name for name in names if isinstance(name, str) and stays_inside(name)]
    return []


def _names_path(reference: HubReference) -> Path:
    history = _history_path(reference)
    return home() / "listings" / history.parent.name / f"{history.name}.json"


def _ref_path(reference: HubReference) -> Path:
    return repo_folder(reference.repo) / "refs" / reference.revision


def _history_path(reference: HubReference) -> Path:
    repo = reference.repo.replace("/", "--")
    return home() / "revisions" / repo / quote(reference.revision, safe="")


def _commits_in(path: Path) -> list[str]:
    try:
        return _COMMIT.findall(path.read_text(encoding="ascii", errors="replace"))
    except OSError:
        return []
