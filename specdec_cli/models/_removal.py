"""Deletes a model that specdec downloaded or converted, and nothing that another program made."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.models._inventory import StoredModel, every_copy, identity, stored_models
from specdec_cli.models._reference import HubReference, parse_reference, path_from
from specdec_cli.models._resolve import on_disk
from specdec_cli.models.gguf._shards import model_stem
from specdec_cli.models.hub import _cache
from specdec_cli.models.hub._selection import gguf_models

_THEIRS = {
    "Hugging Face cache": "Other programs share that cache; `hf cache rm` removes from it",
    "llama.cpp": "It is llama.cpp's download; delete the file yourself if you no longer want it",
    "LM Studio": "Remove it in LM Studio",
}


@dataclass(frozen=True)
class Removal:
    name: str
    paths: list[Path]
    freed_bytes: int
    kept_bytes: int  # that other entries of the Hugging Face cache still link to


def removable(text: str) -> StoredModel:
    """The one model that `text` names, if it is specdec's to remove."""
    found = _named(text.strip())
    ours = [model for model in found if model.ours]
    if not found:
        raise BadInput(
            f"{text} is not among the models that specdec downloaded or converted. "
            "`specdec models` lists them."
        )
    if not ours:
        raise BadInput(
            f"{found[0].path} is left alone: specdec has no record of downloading it.\n"
            f"{_THEIRS[found[0].origin]}."
        )
    if len(ours) > 1:
        raise BadInput(
            f"{text} could be {' or '.join(model.name for model in ours)}. Name one in full."
        )
    return ours[0]


def remove(model: StoredModel) -> Removal:
    try:
        if model.origin == "converted":
            return _remove_converted(model)
        copies = [copy for copy in every_copy() if copy.ours and identity(copy) == identity(model)]
        links = [path for copy in copies for path in copy.files if _cache.is_our_download(path)]
        size = model.size_bytes
        freed = _remove_downloads(links)
        return Removal(model.name, links, freed, size - freed)
    except OSError as error:
        raise EnvironmentFailure(
            f"Cannot remove {error.filename or model.path}: {error.strerror or error}. "
            "Check its permissions, and that no program has it open."
        ) from error


def _named(text: str) -> list[StoredModel]:
    models = stored_models()
    if exact := [model for model in models if model.name == text]:
        return exact
    if by_path := _holding(path_from(text), models):
        return by_path
    if by_file := [m for m in models if model_stem(m.path.name) == model_stem(text)]:
        return by_file
    with suppress(BadInput):
        match parse_reference(text):
            case HubReference(repo, "main", None, None):
                return [model for model in models if model.repo == repo]
        if path := on_disk([text], "any"):
            return _holding(path, models)
    return []


def _holding(path: Path, models: list[StoredModel]) -> list[StoredModel]:
    """The models that have a file at `path`. A user's link to one of them does not count."""
    wanted = _place(path)
    found = {identity(copy) for copy in every_copy() if wanted in map(_place, copy.files)}
    return [model for model in models if identity(model) in found]


def _place(path: Path) -> tuple[str, str]:
    return os.path.realpath(path.parent), path.name


def _remove_converted(model: StoredModel) -> Removal:
    """Delete the file, and with the last quantization, the safetensors that specdec fetched."""
    sources = []
    if model.repo and model.commit and len(list(model.path.parent.glob("*.gguf"))) == 1:
        folder = _cache.snapshot(model.repo, model.commit)
        names = [name for name in _cache.files_in(folder) if not gguf_models([name])]
        sources = [folder / name for name in names if _cache.is_our_download(folder / name)]
    size, source_size = model.size_bytes, sum(path.stat().st_size for path in sources)
    freed = _remove_downloads(sources) if sources else 0
    model.path.unlink()
    Path(f"{model.path}.lock").unlink(missing_ok=True)
    return Removal(model.name, [model.path, *sources], size + freed, source_size - freed)


def _remove_downloads(links: Collection[Path]) -> int:
    """The bytes freed. The client keeps a blob for as long as any snapshot links to it."""
    from huggingface_hub import scan_cache_dir

    cache = scan_cache_dir(_cache.cache_root())
    revisions = (revision for repo in cache.repos for revision in repo.revisions)
    files = [file for revision in revisions for file in revision.files if file.file_path in links]
    if len(files) < len(links):
        # The client skips a damaged repository, and so cannot tell who else uses a blob.
        folder = next(iter(links)).relative_to(_cache.cache_root()).parts[0]
        cause = next((str(warning) for warning in cache.warnings if folder in str(warning)), "")
        raise EnvironmentFailure(
            f"Nothing was removed: this repository's cache is damaged. {cause}\n"
            f"Mend that, or delete all of {_cache.cache_root() / folder} yourself."
        )
    deletion = cache.delete_files(*files)
    deletion.execute()
    for link in links:
        _cache.receipt_path(link).unlink(missing_ok=True)
    for blob in deletion.blobs:
        if blob.exists():  # The client only logs a failure.
            blob.unlink()
    return deletion.expected_freed_size
