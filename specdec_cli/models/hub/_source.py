"""A model on the hub: where it lies on this machine, and how to bring it here."""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._reporter import Reporter
from specdec_cli.models._reference import DEFAULT_QUANTS, HubReference, Role
from specdec_cli.models.convert._refusal import Unconvertible
from specdec_cli.models.convert._safetensors import INDEX_FILE, SINGLE_FILE, weight_files
from specdec_cli.models.convert._store import path_for_repo
from specdec_cli.models.gguf._file import is_damaged_model
from specdec_cli.models.hub import _cache
from specdec_cli.models.hub._copies import Files, copies_of
from specdec_cli.models.hub._selection import gguf_models, select_gguf

if TYPE_CHECKING:
    from specdec_cli.models.hub._client import HubRepository

_REQUIRED_FILES = ("config.json", "tokenizer.json")
_OPTIONAL_FILES = (
    *("tokenizer_config.json", "chat_template.jinja", "chat_template.json"),
    *("generation_config.json", INDEX_FILE),
)

Announce = Callable[[int], None]  # Is told the size of a download before its weights are fetched.


class HubSource:
    def __init__(self, reference: HubReference, role: Role, announce: Announce | None) -> None:
        self._announce = announce or (lambda size: None)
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
        listed = _cache.known_names(reference)
        for files in copies_of(reference):
            if path := self._among(files, files, whole_list=False) or self._among(files, listed):
                return path
        return None

    def needs_no_request(self) -> bool:
        return self._cached_checkpoint() is not None

    def obtain(self, *, offline: bool, reporter: Reporter) -> Path:
        try:
            return self._obtain(offline, reporter)
        except Unconvertible as refusal:
            if offline:
                raise
            from specdec_cli.models.hub._client import gguf_repositories

            with reporter.task(f"Looking for {self._name} in GGUF format"):
                ready_made = gguf_repositories(self._reference.repo)
            raise Unconvertible(refusal.cause, ready_made) from None

    def _obtain(self, offline: bool, reporter: Reporter) -> Path:
        if commit := self._cached_checkpoint():
            _cache.remember(self._reference, commit, is_current=False)
            return self._convert(commit, reporter)
        try:
            if offline:
                raise EnvironmentFailure(
                    f"{self._reference.repo} ({self._reference.file or self._quant}) is not on "
                    "disk, and downloads are off.\n"
                    "Run `specdec pull` for it first, without --offline and HF_HUB_OFFLINE."
                )
            hub = self._look_up(reporter)
        except EnvironmentFailure as failure:
            # Another program may have fetched the repository's default, whichever that is.
            found = (self._among(files, files) for files in copies_of(self._reference))
            path = next(filter(None, found), None)
            if path is None or _cache.known_names(self._reference) or is_damaged_model(path):
                raise
            reporter.notice(f"{str(failure).splitlines()[0]} Using {path}.")
            return path
        return self._download(hub, reporter)

    def _among(
        self, files: Files, names: Collection[str], *, whole_list: bool = True
    ) -> Path | None:
        """The model that the reference picks from `names`, if `files` has all of it."""
        with suppress(BadInput):
            shards = select_gguf(names, self._reference, self._role, whole_list=whole_list)
            if all(shard in files for shard in shards):
                return files[shards[0]]
        return None

    def _look_up(self, reporter: Reporter) -> "HubRepository":
        with reporter.task(f"Looking up {self._reference.repo}"):
            from specdec_cli.models.hub._client import HubRepository

            return HubRepository(self._reference, reporter)

    def _download(self, hub: "HubRepository", reporter: Reporter) -> Path:
        reference = self._reference
        if reference.file or gguf_models(hub.sizes):
            shards = select_gguf(hub.sizes, reference, self._role)
            _cache.remember_names(reference, hub.sizes)
            if (path := self.ready()) and not is_damaged_model(path):
                return path
            commit = hub.commit_of(next(shard for shard in shards if shard in hub.sizes))
            self._announce(sum(hub.sizes.get(shard, 0) for shard in shards))
            hub.download(shards, commit, Path(shards[0]).name)
            _cache.remember(reference, commit, is_current=True)
            return _cache.snapshot(reference.repo, commit) / shards[0]

        if not {SINGLE_FILE, INDEX_FILE} & set(hub.sizes) or "config.json" not in hub.sizes:
            raise Unconvertible(
                f"{reference.repo} has neither a GGUF model nor a safetensors checkpoint"
            )
        commit = hub.commit_of("config.json")
        folder = _cache.snapshot(reference.repo, commit)
        small = [n for n in (*_REQUIRED_FILES, *_OPTIONAL_FILES) if n in hub.sizes]
        hub.download(small, commit, f"the tokenizer of {self._name}")
        with reporter.task(f"Checking that {self._name} can be converted"):
            from specdec_cli.models.convert._convert import check_convertible

            check_convertible(folder, self._quant, reference.repo)
        weights = [path.name for path in weight_files(folder)]
        self._announce(sum(hub.sizes.get(name, 0) for name in (*small, *weights)))
        hub.download(weights, commit, self._name)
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
