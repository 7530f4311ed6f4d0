"""From settings to the acceptance rule and the policy of one generation."""

import secrets
from collections.abc import Collection, Sequence

from specdec_cli.config._settings import Settings
from specdec_cli.decoding._acceptance import Exact, rule_named
from specdec_cli.decoding._costs import Costs
from specdec_cli.decoding._protocols import Policy
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.drafting._fused_drafter import FusedDrafter
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import CostAware, FixedLength, NoGuesses
from specdec_cli.drafting._protocols import Drafter


def seed_of(settings: Settings) -> int:
    """The seed that was given, or a fresh one."""
    return secrets.randbelow(2**32) if settings.seed is None else settings.seed


def rule_for(settings: Settings, ends: Collection[int]) -> Exact:
    sampler = Sampler(
        settings.temperature,
        settings.top_k,
        settings.top_p,
        settings.min_p,
        settings.repeat_penalty,
        seed_of(settings),
    )
    return rule_named(settings.accept, sampler, settings.threshold, ends)


def policy_for(
    settings: Settings,
    draft: DraftModel | None,
    target: Costs,
    ends: Collection[int],
    predicted: Sequence[int] = (),
) -> Policy:
    lookup = LookupDrafter(predicted) if settings.lookup else None
    drafter: Drafter | None = FusedDrafter(draft, lookup) if draft else lookup
    if drafter is None or not settings.speculates:
        return NoGuesses()
    if settings.draft_tokens == "auto":
        return CostAware(drafter, target, ends)
    return FixedLength(drafter, settings.draft_tokens)
