"""What the profiles and the disk have to offer: for `pull`, `profiles` and `tune`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.config._pairs import same_family
from specdec_cli.config._profile_format import names_draft_file
from specdec_cli.config._profiles import Profile, list_profiles, load_profile
from specdec_cli.config._settings import Settings
from specdec_cli.models._inventory import stored_models
from specdec_cli.models._resolve import Role, check_sources, on_disk
from specdec_cli.models.gguf._header import Header, read_header
from specdec_cli.models.gguf._heads import misfit
from specdec_cli.models.gguf._pairing import difference

Sources = tuple[str, ...]

# A draft of more than this share of the target's size has no chance of paying for itself.
_LARGEST_DRAFT_SHARE = 0.4
_MOST_DRAFTS = 4


def models_named(name: str) -> list[tuple[Role, Sources]]:
    """The models of a profile, or the one model that `name` refers to."""
    is_profile = (
        re.fullmatch(r"(?i).*\.ya?ml|[^/\\:]*(?<!\.gguf)", name) and not Path(name).is_dir()
    )
    models: list[tuple[Role, Sources]] = [("any", (name,))]
    if is_profile:
        models = _models_of(load_profile(name))
    for _, sources in models:
        check_sources(sources)
    return models


def describe(profile: Profile) -> dict[str, Any]:
    models = _models_of(profile)
    sizes = [header.size_bytes for role, sources in models if (header := _header(sources, role))]
    whole = len(sizes) == len(models) > 0
    return {
        "name": profile.name,
        "description": profile.description,
        "shipped": profile.shipped,
        "path": str(profile.path),
        **{role: list(sources) for role, sources in models},
        "size_bytes": sum(sizes) if whole else profile.download_bytes,
        "on_disk": whole,
    }


def drafts_on_disk(target: Header, besides: Iterable[Header]) -> list[Sources]:
    """The smallest few models and heads that fit the target, beside it or in the caches."""
    paths = [
        *(on_disk(sources, "draft") for _, sources in _profile_drafts()),
        *target.path.parent.glob("*.gguf"),
        *(model.path for model in stored_models()),
    ]
    found: dict[str, Header] = {}
    for path in filter(None, paths):
        with suppress(BadInput, OSError):
            if path.stat().st_size < _LARGEST_DRAFT_SHARE * target.size_bytes:
                draft = read_header(path, head_allowed=True)
                if not (difference(target, draft) or (draft.head_only and misfit(target, draft))):
                    found.setdefault(draft.fingerprint, draft)
    for known in besides:
        found.pop(known.fingerprint, None)
    smallest = sorted(found.values(), key=lambda draft: draft.size_bytes)[:_MOST_DRAFTS]
    return [(str(draft.path),) for draft in smallest]


def drafts_to_download(target: Header) -> list[Sources]:
    """Those that profiles list for the target's family. Only a download can show if they pair."""
    fitting = (
        sources
        for settings, sources in _profile_drafts()
        if same_family(settings, target) and not on_disk(sources, "draft")
    )
    return list(dict.fromkeys(fitting))


def _profile_drafts() -> Iterator[tuple[Settings, Sources]]:
    for profile in list_profiles(SilentReporter()):
        if names_draft_file(settings := Settings.partial(profile.values)):
            yield settings, settings.draft


def _models_of(profile: Profile) -> list[tuple[Role, Sources]]:
    settings = Settings.partial(profile.values)
    models: list[tuple[Role, Sources]] = []
    if "target" in profile.values:
        models.append(("target", settings.target))
    if names_draft_file(settings):
        models.append(("draft", settings.draft))
    return models


def _header(sources: Sources, role: Role) -> Header | None:
    with suppress(BadInput):
        if path := on_disk(sources, role):
            return read_header(path, head_allowed=role != "target")
    return None
