"""What the names given to `pull`, `profiles` and `drafts` stand for."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.config._draft_candidates import Sources, Target, name_of
from specdec_cli.config._profile_format import names_draft_file
from specdec_cli.config._profiles import Profile, load_profile
from specdec_cli.config._settings import Settings
from specdec_cli.models._active_size import expected_active_bytes
from specdec_cli.models._resolve import Role, check_sources, on_disk
from specdec_cli.models.gguf._header import Header, read_header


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


def target_named(name: str, *, offline: bool, reporter: Reporter) -> Target:
    """A model, or a profile's target, without fetching its weights."""
    sources = next((each for role, each in models_named(name) if role != "draft"), None)
    if sources is None:
        raise BadInput(f"The profile {name} has no target. Name a model instead.")
    if path := on_disk(sources, "target"):
        return Target.of(read_header(path))
    size = expected_active_bytes(sources[0], offline=offline, reporter=reporter)
    return Target(name_of(sources[0]), size)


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
