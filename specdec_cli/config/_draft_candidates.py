"""The heads and draft models that could serve a target, best first. No request is made."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePath

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.config._profile_format import names_draft_file
from specdec_cli.config._profiles import list_profiles
from specdec_cli.config._settings import MTP, Settings
from specdec_cli.models._active_size import active_bytes
from specdec_cli.models._inventory import stored_models
from specdec_cli.models._reference import HubReference, parse_reference
from specdec_cli.models._resolve import on_disk
from specdec_cli.models.gguf._file import is_damaged_model
from specdec_cli.models.gguf._header import Header, read_header
from specdec_cli.models.gguf._heads import misfit, own_head
from specdec_cli.models.gguf._pairing import difference
from specdec_cli.models.gguf._shards import model_stem, shard_names
from specdec_cli.models.hub._selection import names_head

Sources = tuple[str, ...]

# A draft's size, as a share of the target's active weights. One with another tokenizer is right
# less often, so it must be cheaper.
_LARGEST_SHARE, _LARGEST_FOREIGN_SHARE, _BEST_SHARE = 0.4, 0.2, 0.05
_FOREIGN_HANDICAP = math.log(2)  # It ranks like a draft that is twice as far from the best share.
_LARGEST_UNRELATED_DOWNLOAD = 300_000_000
_MOST_FROM_DISK = 6  # Reading a header takes about a tenth of a second.
_FAMILY_AND_SIZE = re.compile(r"(?:meta-)?(.+?-)[0-9.]+[bm]-")


@dataclass(frozen=True)
class Target:
    name: str
    active_bytes: int
    file: Header | None = None  # Without it, drafts are matched by name alone.

    @classmethod
    def of(cls, file: Header) -> "Target":
        return cls(file.name, active_bytes(file), file)

    def is_called(self, words: str) -> bool:
        """Whether the file's name or the model's own holds these lower-case words."""
        inner = self.file.metadata.get("general.name", "") if self.file else ""
        return words in f"{self.name}-{inner}-".lower().replace(" ", "-")


@dataclass(frozen=True)
class Candidate:
    name: str
    sources: Sources  # As `--draft` takes them.
    size_bytes: int | None
    same_tokenizer: bool  # For one that is not on disk, this is judged from the names.
    is_head: bool
    file: Header | None = None  # If it is on disk.


@dataclass(frozen=True)
class _Listed:
    """The draft of a profile."""

    candidate: Candidate
    kinship: int  # 2 if the profile is for this very model, 1 for its family, 0 for another.


def draft_candidates(target: Target) -> Iterator[Candidate]:
    """The target's own head, then the drafts that profiles list for its family, then the rest.

    The disk is searched only if the caller asks for more than the first two kinds.
    """
    if target.file and own_head(target.file):
        yield Candidate(MTP, (MTP,), 0, same_tokenizer=True, is_head=True, file=target.file)
    listed = sorted(_listed(target), key=lambda each: _rank(each.candidate, target))
    present = {each.candidate.name for each in listed if each.candidate.file}
    listed = [each for each in listed if each.candidate.file or each.candidate.name not in present]
    listed = [_with_other_sources(each, listed) for each in listed]
    seen = {target.file.fingerprint} if target.file else set()

    def is_new(candidate: Candidate) -> bool:
        identity = candidate.file.fingerprint if candidate.file else candidate.name
        new = identity not in seen
        seen.add(identity)
        return new

    for kinship in (2, 1):
        yield from filter(is_new, (each.candidate for each in listed if each.kinship == kinship))
    judged = {each.candidate.file.path.resolve() for each in listed if each.candidate.file}
    others = [*filter(is_new, (each.candidate for each in listed))]
    others += islice(filter(is_new, _on_disk(target, judged)), _MOST_FROM_DISK)
    yield from sorted(others, key=lambda candidate: _rank(candidate, target))


def candidate_at(path: Path, sources: Sources, target: Target) -> Candidate | None:
    """The file as a candidate, unless it is damaged or cannot draft for the target."""
    try:
        file = read_header(path, head_allowed=True)
    except BadInput:
        return None
    if target.file:
        same_tokenizer = not difference(target.file, file)
        if file.head_only and (not same_tokenizer or misfit(target.file, file)):
            return None
    else:
        same_tokenizer = bool(file.head_only) or _shares_first_word(file.name, target)
    if not (file.head_only or _can_draft(file, same_tokenizer)):
        return None
    return Candidate(
        file.name, sources, file.size_bytes, same_tokenizer, bool(file.head_only), file
    )


def _can_draft(file: Header, same_tokenizer: bool) -> bool:
    """Model folders also hold embedding models, rerankers and encoders."""
    pools, causal = (
        file.metadata.get(f"{file.architecture}.{key}")
        for key in ("pooling_type", "attention.causal")
    )
    is_encoder = any(name.startswith("enc.") for name in file.tensors)
    writes_text = not pools and causal is not False and not is_encoder
    return writes_text and (same_tokenizer or file.tokenizer in ("gpt2", "llama"))


def _should_pay(candidate: Candidate, target: Target) -> bool:
    share = _LARGEST_SHARE if candidate.same_tokenizer else _LARGEST_FOREIGN_SHARE
    return candidate.is_head or (candidate.size_bytes or 0) <= share * target.active_bytes


def _rank(candidate: Candidate, target: Target) -> tuple[bool, bool, float]:
    distance = _distance(candidate.size_bytes or 1, target)
    handicap = 0 if candidate.same_tokenizer else _FOREIGN_HANDICAP
    return not candidate.is_head, candidate.file is None, distance + handicap


def _distance(size_bytes: int, target: Target) -> float:
    return abs(math.log(size_bytes / (_BEST_SHARE * target.active_bytes)))


def _listed(target: Target) -> Iterator[_Listed]:
    judged: dict[Path, Candidate | None] = {}
    for profile in list_profiles(SilentReporter()):
        settings = Settings.partial(profile.values)
        if not names_draft_file(settings):
            continue
        kinship = _kinship(settings.target, target) if "target" in profile.values else 0
        paths = ((source, on_disk([source], "draft")) for source in settings.draft)
        source, path = next((each for each in paths if each[1]), ("", None))
        if path and not kinship and path.stat().st_size > _LARGEST_SHARE * target.active_bytes:
            continue
        if path and path not in judged:
            judged[path] = candidate_at(path, (source,), target)
        candidate = judged[path] if path else None
        if not path or (not candidate and is_damaged_model(path)):
            candidate = _to_fetch(settings.draft, profile.draft_bytes, kinship, target)
        # A head fits only the model that it was trained for, whatever else has the same shape.
        if candidate and _should_pay(candidate, target) and (kinship == 2 or not candidate.is_head):
            yield _Listed(candidate, kinship)


def _with_other_sources(one: _Listed, listed: list[_Listed]) -> _Listed:
    """A profile may name only the safetensors, where another knows a GGUF of half their size."""
    if one.candidate.file:
        return one
    own = set(one.candidate.sources)
    wider = (each.candidate for each in listed if own < set(each.candidate.sources))
    return _Listed(next(wider, one.candidate), one.kinship)


def _kinship(sources: Sources, target: Target) -> int:
    path = on_disk(sources, "target")
    if path and target.file and path.resolve() == target.file.path.resolve():
        return 2
    found = _FAMILY_AND_SIZE.match(f"{name_of(sources[0]).lower()}-")
    if not found:
        return 0
    return 2 if target.is_called(found[0].removeprefix("meta-")) else target.is_called(found[1])


def _to_fetch(sources: Sources, size: int | None, kinship: int, target: Target) -> Candidate | None:
    on_hub = [each for each in map(parse_reference, sources) if isinstance(each, HubReference)]
    if not on_hub or not (kinship or (size and size <= _LARGEST_UNRELATED_DOWNLOAD)):
        return None
    name, is_head = name_of(sources[0]), names_head(on_hub[0])
    return Candidate(name, sources, size, is_head or _shares_first_word(name, target), is_head)


def _shares_first_word(name: str, target: Target) -> bool:
    """Qwen3-0.6B has Qwen3-8B's tokenizer, and SmolLM2-135M does not have SmolLM3-3B's."""
    return target.is_called(f"{name.lower().partition('-')[0]}-")


def _on_disk(target: Target, besides: set[Path]) -> Iterator[Candidate]:
    """Small files in the caches and beside the target, the most promising size first."""
    names = {model.path: model.name for model in stored_models() if model.complete}
    for path in sorted(target.file.path.parent.glob("*.gguf")) if target.file else ():
        if path.name == shard_names(path.name)[0]:
            names.setdefault(path, str(path))
    sizes = {}
    for path in names:
        with suppress(OSError, RuntimeError):  # A link may lead nowhere, or in a circle.
            if (
                path.resolve() not in besides
                and 0 < (size := path.stat().st_size) <= _LARGEST_SHARE * target.active_bytes
            ):
                sizes[path] = size
    for path in sorted(sizes, key=lambda path: _distance(sizes[path], target)):
        candidate = candidate_at(path, (names[path],), target)
        if candidate and _should_pay(candidate, target) and (target.file or not candidate.is_head):
            yield candidate


def name_of(source: str) -> str:
    """The name that the file of `source` is likely to have."""
    reference = parse_reference(source)
    if not isinstance(reference, HubReference):
        return model_stem(reference.path.name)
    if reference.file:
        return model_stem(PurePath(reference.file).name)
    name = re.sub(r"(?i)-gguf$", "", reference.repo.partition("/")[2])
    return f"{name}-{reference.quant}" if reference.quant else name
