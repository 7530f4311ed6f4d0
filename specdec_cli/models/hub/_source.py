"""A model on the hub: where it lies on this machine, and how to bring it here."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._reporter import Reporter
from specdec_cli.models._reference import DEFAULT_QUANTS, HubReference, Role
from specdec_cli.models.convert._safetensors import INDEX_FILE, SINGLE_FILE, weight_files
from specdec_cli.models.convert._store import path_for_repo
from specdec_cli.models.hub import _cache
from specdec_cli.models.hub._selection import gguf_models, select_gguf

_REQUIRED_FILES = ("config.json", "tokenizer.json")
_TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.jinja", "chat_template.json")


class HubSource:
    def __init__(self, reference: HubReference, role: Role) -> None:
        self._reference = reference
        self._role = role
        self._quant = reference.quant or DEFAULT_QUANTS[role][0]
        self._name = reference.repo.partition("/")[2]

    def ready(self) -> Path | None:
        reference = self._reference
        for commit in _cache.known_commits(reference):
            converted = path_for_repo(reference.repo, commit, self._quant)
            if not reference.file and converted.is_file():
                return converted
            folder = _cache.snapshot(reference.repo, commit)
            if name := self._complete_among(_cache.files_in(folder)):
                return folder / name
        return None

    def _complete_among(self, present: Collection[str]) -> str | None:
        for names, whole_list in ((present, False), (_cache.known_names(self._reference), True)):
            with suppress(BadInput):
                shards = select_gguf(names, self._reference, self._role, whole_list=whole_list)
                if all(shard in present for shard in shards):
                    return shards[0]
        return None

    def needs_no_request(self) -> bool:
        return self._cached_checkpoint() is not None

    def obtain(self, *, offline: bool, reporter: Reporter) -> Path:
        if commit := self._cached_checkpoint():
            _cache.remember(self._reference, commit, is_current=False)
            return self._convert(commit, reporter)
        if offline:
            raise EnvironmentFailure(
                f"{self._reference.repo} ({self._reference.file or self._quant}) is not on disk, "
                "and downloads are off.\n"
                "Run `specdec pull` for it first, without --offline and HF_HUB_OFFLINE."
            )
        return self._download(reporter)

    def _download(self, reporter: Reporter) -> Path:
        from specdec_cli.models.convert._convert import check_convertible
        from specdec_cli.models.hub._client import HubRepository

        reference = self._reference
        with reporter.task(f"Looking up {reference.repo}"):
            hub = HubRepository(reference)
        if reference.file or gguf_models(hub.sizes):
            shards = select_gguf(hub.sizes, reference, self._role)
            _cache.remember_names(reference, hub.sizes)
            commit = hub.commit_of(next(shard for shard in shards if shard in hub.sizes))
            hub.download(shards, commit, Path(shards[0]).name, reporter)
            _cache.remember(reference, commit, is_current=True)
            return _cache.snapshot(reference.repo, commit) / shards[0]

        if not {SINGLE_FILE, INDEX_FILE} & set(hub.sizes) or "config.json" not in hub.sizes:
            raise BadInput(
                f"{reference.repo} has neither a GGUF model nor a safetensors checkpoint.\n"
                "Name a repository that has; the names of many end in -GGUF."
            )
        commit = hub.commit_of("config.json")
        folder = _cache.snapshot(reference.repo, commit)
        small = [n for n in (*_REQUIRED_FILES, *_TEMPLATE_FILES, INDEX_FILE) if n in hub.sizes]
        hub.download(small, commit, f"the tokenizer of {self._name}", reporter)
        check_convertible(folder, self._quant, reference.repo)
        hub.download([path.name for path in weight_files(folder)], commit, self._name, reporter)
        _cache.remember(reference, commit, is_current=True)
        return self._convert(commit, reporter)

    def _cached_checkpoint(self) -> str | None:
        """A commit whose safetensors and tokenizer are all in the cache."""
        if self._reference.file:
            return None
        for commit in _cache.known_commits(self._reference):
            folder = _cache.snapshot(self._reference.repo, commit)
            small = [folder / name for name in (*_REQUIRED_FILES, "tokenizer_config.json")]
            if all(path.is_file() for path in (*small, *weight_files(folder))):
                return commit
        return None

    def _convert(self, commit: str, reporter: Reporter) -> Path:
        from specdec_cli.models.convert._convert import convert

        repo = self._reference.repo
        destination = path_for_repo(repo, commit, self._quant)
        folder = _cache.snapshot(repo, commit)
        convert(folder, self._quant, destination, name=self._name, reporter=reporter)
        return destination
