"""The GGUF models on this machine, whichever program put them there."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from specdec_cli.models._reference import HubReference, names_hub_file
from specdec_cli.models.convert._store import converted_root
from specdec_cli.models.gguf._shards import model_stem, shard_names
from specdec_cli.models.hub import _cache, _copies
from specdec_cli.models.hub._selection import gguf_models

Origin = Literal["downloaded", "converted", "Hugging Face cache", "llama.cpp", "LM Studio"]


@dataclass(frozen=True)
class StoredModel:
    name: str  # as --target takes it
    origin: Origin
    files: tuple[Path, ...]  # the shards that are present
    complete: bool
    repo: str | None
    commit: str | None = None

    @property
    def path(self) -> Path:
        return self.files[0]

    @property
    def size_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.files)

    @property
    def ours(self) -> bool:
        return self.origin in ("downloaded", "converted")


def stored_models() -> list[StoredModel]:
    """Each model once, though several snapshots may link to it."""
    distinct: dict[tuple[str, ...], StoredModel] = {}
    for model in sorted(every_copy(), key=lambda model: (not model.ours, len(model.name))):
        distinct.setdefault(identity(model), model)
    return sorted(distinct.values(), key=lambda model: model.name.lower())


def identity(model: StoredModel) -> tuple[str, ...]:
    return (model.repo or "", model.path.name, *map(os.path.realpath, model.files))


def every_copy() -> Iterator[StoredModel]:
    yield from _converted()
    for root in dict.fromkeys([_cache.cache_root(), _copies.llama_cpp_cache()]):
        yield from _in_snapshots(root)
    yield from _in_flat_cache()
    for folder in _copies.lm_studio_folders():
        for name, files, complete in _models_in(_copies.files_under(folder)):
            repo = "/".join(name.split("/")[:2]) if names_hub_file(name) else None
            yield StoredModel(name if repo else str(files[0]), "LM Studio", files, complete, repo)


def _converted() -> Iterator[StoredModel]:
    for path in sorted(converted_root().glob("*/*/*.gguf")):
        source, commit = path.parent.parent.name, path.parent.name
        if "--" not in source:
            yield StoredModel(str(path), "converted", (path,), True, None)
            continue
        repo, quant = source.replace("--", "/"), model_stem(path.name).rpartition("-")[2]
        name = f"{_pinned(repo, commit)}:{quant}"
        yield StoredModel(name, "converted", (path,), True, repo, commit)


def _in_snapshots(root: Path) -> Iterator[StoredModel]:
    shared = root == _cache.cache_root()
    for folder in sorted(root.glob("models--*/snapshots/*")):
        repo = folder.parents[1].name.removeprefix("models--").replace("--", "/")
        for name, files, complete in _models_in(_copies.files_under(folder)):
            origin: Origin = "Hugging Face cache" if shared else "llama.cpp"
            if shared and any(map(_cache.is_our_download, files)):
                origin = "downloaded"
            label = f"{_pinned(repo, folder.name, root)}/{name}"
            yield StoredModel(label, origin, files, complete, repo, folder.name)


def _in_flat_cache() -> Iterator[StoredModel]:
    repos = {path: repo for repo, path in _copies.flat_files()}
    named = {
        f"{repo}/{path.name.removeprefix(_copies.flat_prefix(repo))}" if repo else str(path): path
        for path, repo in repos.items()
    }
    for name, files, complete in _models_in(named):
        yield StoredModel(name, "llama.cpp", files, complete, repos[files[0]])


def _models_in(files: _copies.Files) -> Iterator[tuple[str, tuple[Path, ...], bool]]:
    for name in gguf_models(files):
        shards = shard_names(name)
        if present := tuple(files[shard] for shard in shards if shard in files):
            yield name, present, len(present) == len(shards)


def _pinned(repo: str, commit: str, root: Path | None = None) -> str:
    on_main = _cache.known_commits(HubReference(repo, "main", None, None), root)
    return repo if commit in on_main[:1] else f"{repo}@{commit}"
