"""Refuses a draft that does not fit, and names one from the profiles that would."""

import re
from collections.abc import Iterator
from contextlib import suppress

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli.config._profile_format import names_draft_file
from specdec_cli.config._profiles import list_profiles
from specdec_cli.config._settings import Settings
from specdec_cli.models._reference import HubReference, parse_reference
from specdec_cli.models._resolve import on_disk
from specdec_cli.models.gguf._header import Header, read_header
from specdec_cli.models.gguf._pairing import difference, slight_difference
from specdec_cli.models.hub._selection import names_head

_FAMILY = re.compile(r"([^/\\]+?)-[0-9.]+[BM]-", re.IGNORECASE)


def check_pair(target: Header, draft: Header) -> str | None:
    """Refuse a draft whose token ids mean other text. If only a few do, return a notice."""
    if cause := difference(target, draft):
        advice = next(_suggestions(target), "Use a smaller model of the target's family")
        raise BadInput(
            f"{draft.name} cannot draft for {target.name}: {cause}.\n"
            f"{advice}, or --draft lookup, which needs no draft model."
        )
    if slight := slight_difference(target, draft):
        return (
            f"The vocabularies of {target.name} and {draft.name} differ in {slight}. "
            "The answer is still the target's, but fewer guesses may be accepted."
        )
    return None


def same_family(settings: Settings, target: Header) -> bool:
    """Whether the names alone suggest that the target is kin to that of the settings."""
    family = _FAMILY.search(settings.target[0])
    if not family:
        return False
    draft = parse_reference(settings.draft[0])
    # A head fits only the size that it was trained for.
    kin = family[0] if isinstance(draft, HubReference) and names_head(draft) else f"{family[1]}-"
    return kin.lower().removeprefix("meta-") in f"{target.name.lower()}-"


def _suggestions(target: Header) -> Iterator[str]:
    """Drafts on disk that pair, then those listed for a target of the same family name."""
    profiles = [
        (profile.name, Settings.partial(profile.values))
        for profile in list_profiles(SilentReporter())
    ]
    unchecked = []
    for name, settings in profiles:
        if not names_draft_file(settings):
            continue
        path = on_disk(settings.draft, "draft")
        if path is None:
            unchecked.append((name, settings))
            continue
        with suppress(BadInput):
            if not difference(target, read_header(path)):
                source = next(text for text in settings.draft if on_disk([text], "draft"))
                yield f"The draft of the profile {name} fits. Use --draft {source}"
    for name, settings in unchecked:
        if same_family(settings, target):
            yield f"The draft of the profile {name} should fit. Use --draft {settings.draft[0]}"
