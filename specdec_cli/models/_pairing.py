"""Whether a draft can guess for a target, decided from their vocabularies."""

import re
from collections.abc import Iterator
from contextlib import suppress

from specdec_cli._errors import BadInput
from specdec_cli._reporter import SilentReporter
from specdec_cli._settings import Settings
from specdec_cli.models._header import Header, read_header
from specdec_cli.models._profiles import list_profiles
from specdec_cli.models._resolve import on_disk

MAX_EXTRA_TOKENS = 128
_FAMILY = re.compile(r"([^/\\]+?)-[0-9.]+[BM]-", re.IGNORECASE)


def check_pair(target: Header, draft: Header) -> None:
    """Refuse a draft whose token ids mean other text than the target's."""
    if difference := _difference(target, draft):
        advice = next(_suggestions(target), "Use a smaller model of the target's family")
        raise BadInput(
            f"{draft.name} cannot draft for {target.name}: {difference}.\n"
            f"{advice}, or --draft lookup, which needs no draft model."
        )


def same_family(settings: Settings, target: Header) -> bool:
    """Whether the names alone suggest that the target is kin to that of the settings."""
    family = _FAMILY.search(settings.target[0])
    return bool(family and f"{family[1].lower().removeprefix('meta-')}-" in target.name.lower())


def _difference(target: Header, draft: Header) -> str | None:
    # How BOS is added does not matter: the draft is fed the target's own tokens.
    for index, (ours, theirs) in enumerate(zip(target.tokens, draft.tokens, strict=False)):
        if ours != theirs and index not in target.padding and index not in draft.padding:
            return (
                f"token {index} is {_shown(ours)} in the target and {_shown(theirs)} in the draft"
            )
    if target.tokenizer != draft.tokenizer:
        return f"the target's tokenizer is {target.tokenizer} and the draft's is {draft.tokenizer}"
    shorter, longer = sorted((target, draft), key=lambda header: len(header.tokens))
    extra = set(range(len(shorter.tokens), len(longer.tokens))) - longer.padding
    if len(extra) > MAX_EXTRA_TOKENS:
        return (
            f"the target has {len(target.tokens):,} tokens and the draft {len(draft.tokens):,}; "
            f"the first that only one has is {min(extra)}, {_shown(longer.tokens[min(extra)])}"
        )
    return None


def _shown(token: bytes) -> str:
    return repr(token.decode(errors="backslashreplace")[:60])


def _suggestions(target: Header) -> Iterator[str]:
    """Drafts on disk that pair, then those listed for a target of the same family name."""
    profiles = [
        (profile.name, Settings.partial(profile.values))
        for profile in list_profiles(SilentReporter())
    ]
    unchecked = []
    for name, settings in profiles:
        if not settings.uses_draft_model:
            continue
        path = on_disk(settings.draft, "draft")
        if path is None:
            unchecked.append((name, settings))
            continue
        with suppress(BadInput):
            if not _difference(target, read_header(path)):
                source = next(text for text in settings.draft if on_disk([text], "draft"))
                yield f"The draft of the profile {name} fits. Use --draft {source}"
    for name, settings in unchecked:
        if same_family(settings, target):
            yield f"The draft of the profile {name} should fit. Use --draft {settings.draft[0]}"
