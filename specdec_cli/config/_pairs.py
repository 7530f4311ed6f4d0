"""Whether a profile's draft is likely to suit a target."""

import re

from specdec_cli.config._settings import Settings
from specdec_cli.models._reference import HubReference, parse_reference
from specdec_cli.models.gguf._header import Header
from specdec_cli.models.hub._selection import names_head

_FAMILY = re.compile(r"([^/\\]+?)-[0-9.]+[BM]-", re.IGNORECASE)


def same_family(settings: Settings, target: Header) -> bool:
    """Whether the names alone suggest that the target is kin to that of the settings."""
    family = _FAMILY.search(settings.target[0])
    if not family:
        return False
    draft = parse_reference(settings.draft[0])
    # A head fits only the size that it was trained for.
    kin = family[0] if isinstance(draft, HubReference) and names_head(draft) else f"{family[1]}-"
    return kin.lower().removeprefix("meta-") in f"{target.name.lower()}-"
