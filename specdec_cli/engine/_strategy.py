"""From a request to the acceptance rule and the policy of one generation."""

import secrets
from collections.abc import Collection, Sequence

from specdec_cli.config._settings import Request
from specdec_cli.decoding._acceptance import Exact, rule_named
from specdec_cli.decoding._protocols import Policy
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.drafting._experience import Experience
from specdec_cli.drafting._fused_drafter import FusedDrafter
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import CostAware, FixedLength, NoGuesses
from specdec_cli.drafting._protocols import Drafter, Proposer


def seed_of(request: Request) -> int:
    """The seed that was given, or a fresh one."""
    return secrets.randbelow(2**32) if request.seed is None else request.seed


def rule_for(request: Request, ends: Collection[int]) -> Exact:
    sampler = Sampler(
        request.temperature,
        request.top_k,
        request.top_p,
        request.min_p,
        request.repeat_penalty,
        seed_of(request),
    )
    return rule_named(request.accept, sampler, request.threshold, ends)


def policy_for(
    request: Request,
    draft: Proposer | None,
    experience: Experience,
    ends: Collection[int],
    predicted: Sequence[int] = (),
) -> Policy:
    lookup = LookupDrafter(predicted, experience.lookup_trust) if request.lookup else None
    drafter: Drafter | None = (
        FusedDrafter(draft, lookup, experience.draft_trust) if draft else lookup
    )
    if drafter is None or not request.speculates:
        return NoGuesses()
    if request.draft_tokens == "auto":
        return CostAware(drafter, experience.target_curve, ends)
    return FixedLength(drafter, request.draft_tokens)
