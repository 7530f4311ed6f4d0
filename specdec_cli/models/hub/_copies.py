"""Where a repository's files may already be: in the hub's cache, llama.cpp's or LM Studio's."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs

from specdec_cli.models._reference import HubReference, path_from
from specdec_cli.models.hub import _cache

Files = dict[str, Path]  # by their names in the repository


def copies_of(reference: HubReference) -> Iterator[Files]:
    """The repository's files in each place, those of the hub's own cache first."""
    for root in dict.fromkeys([_cache.cache_root(), llama_cpp_cache()]):
        for commit in _cache.known_commits(reference, root):
            yield files_under(_cache.snapshot(reference.repo, commit, root))
    # These two note no commit, and only ever fetch the main branch.
    if reference.revision == "main":
        yield _in_flat_cache(reference)
        for folder in lm_studio_folders():
            yield files_under(folder / reference.repo)


def files_under(folder: Path) -> Files:
    return {name: folder / name for name in _cache.files_in(folder)}


def llama_cpp_cache() -> Path:
    """llama.cpp's download folder. Its current versions use it only if LLAMA_CACHE is set."""
    if chosen := os.environ.get("LLAMA_CACHE"):
        return path_from(chosen).resolve()
    return platformdirs.user_cache_path("llama.cpp", appauthor=False, opinion=False)


def flat_files() -> Iterator[tuple[str | None, Path]]:
    """llama.cpp's owner_repo_file.gguf, each with its repository if a manifest tells it."""
    folder = llama_cpp_cache()
    manifests = (path.name.split("=") for path in folder.glob("manifest=*=*=*.json"))
    repos = sorted({"/".join(parts[1:3]) for parts in manifests}, key=len, reverse=True)
    for path in filter(os.path.isfile, sorted(folder.glob("*.gguf"))):
        yield next((repo for repo in repos if path.name.startswith(flat_prefix(repo))), None), path


def flat_prefix(repo: str) -> str:
    return f"{repo.replace('/', '_')}_"


def lm_studio_folders() -> list[Path]:
    """LM Studio's model folders, each of which holds owner/repo/file.gguf."""
    homes = [path_from("~/.lmstudio"), path_from("~/.cache/lm-studio")]
    with suppress(OSError, ValueError):
        pointer = path_from("~/.lmstudio-home-pointer").read_text(encoding="utf-8")
        homes.insert(0, path_from(pointer.strip(), path_from("~")))
    folders = []
    for home in homes:
        with suppress(OSError, ValueError):
            match json.loads((home / "settings.json").read_bytes()):
                case {"downloadsFolder": str(chosen)} if chosen:
                    folders.append(path_from(chosen, home))
        folders.append(home / "models")
    return list(dict.fromkeys(folder.resolve() for folder in filter(os.path.isdir, folders)))


def _in_flat_cache(reference: HubReference) -> Files:
    prefix = flat_prefix(reference.repo)
    # A file's folder was joined to its name with `_` too.
    folders = {name.rpartition("/")[0] for name in _cache.known_names(reference)}
    folders.add((reference.file or "").rpartition("/")[0])
    files = {}
    for repo, path in flat_files():
        if repo in (None, reference.repo) and path.name.startswith(prefix):
            name = path.name.removeprefix(prefix)
            folder = max((f for f in folders if name.startswith(flat_prefix(f))), default="")
            files[f"{folder}/{name[len(folder) + 1 :]}" if folder else name] = path
    return files
