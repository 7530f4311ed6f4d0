"""From a request to the acceptance rule, the policy and the ending of one generation."""

import secrets
from collections.abc import Callable, Collection, Iterator, Sequence

from specdec_cli.config._settings import Request
from specdec_cli.decoding._acceptance import Exact, rule_named
from specdec_cli.decoding._ending import Ending
from specdec_cli.decoding._loop import decode
from specdec_cli.decoding._masks import Constraint, Mask, mask_of, unmasked
from specdec_cli.decoding._protocols import Model, Policy
from specdec_cli.decoding._records import Round
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.drafting._constrained import ConstrainedDrafter, SparedProposer
from specdec_cli.drafting._experience import Experience
from specdec_cli.drafting._fused_drafter import FusedDrafter
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import CostAware, FixedLength, NoGuesses
from specdec_cli.drafting._protocols import Drafter, Proposer
from specdec_cli.engine._constraints import matcher_for
from specdec_cli.engine._files import ModelFiles


def rounds_for(
    files: ModelFiles,
    target: Model,
    prompt: Sequence[int],
    request: Request,
    proposer: Callable[[Exact], Proposer],
    experience: Experience,
    predicted: Sequence[int],
    clock: Callable[[], float],
) -> Iterator[Round]:
    tokenizer = files.tokenizer
    suppressed, matcher = suppressed_by(files), matcher_for(files, prompt, request)
    guide = matcher.for_drafting() if matcher and request.speculates else None
    rule = rule_for(request, tokenizer.ends, mask_of(suppressed, guide))
    draft = proposer(rule) if request.uses_draft_model else None
    policy = policy_for(request, draft, experience, tokenizer.ends, predicted, guide)
    room = files.context_limit - len(prompt)
    ending = Ending(tokenizer.spelling, tokenizer.ends, request.stop, request.max_tokens, room)
    mask = mask_of(suppressed, matcher)
    return decode(target, prompt, policy, rule, ending, clock, mask=mask, explain=request.explain)


def suppressed_by(files: ModelFiles) -> list[int]:
    """The tokens that the target's GGUF says must never be picked."""
    # llama.cpp has refused the file if these are not integers.
    listed = files.target.metadata.get("tokenizer.ggml.suppress_tokens", ())
    return [token for token in listed if 0 <= token < files.tokenizer.size]


def seed_of(request: Request) -> int:
    """The seed that was given, or a fresh one."""
    return secrets.randbelow(2**32) if request.seed is None else request.seed


def rule_for(request: Request, ends: Collection[int], draft_mask: Mask = unmasked) -> Exact:
    sampler = Sampler(
        request.temperature,
        request.top_k,
        request.top_p,
        request.min_p,
        request.repeat_penalty,
        seed_of(request),
    )
    return rule_named(request.accept, sampler, request.threshold, ends, draft_mask)


def policy_for(
    request: Request,
    draft: Proposer | None,
    experience: Experience,
    ends: Collection[int],
    predicted: Sequence[int] = (),
    constraint: Constraint | None = None,
) -> Policy:
    if draft and constraint:
        draft = SparedProposer(draft, constraint)
    lookup = LookupDrafter(predicted, experience.lookup_trust) if request.lookup else None
    drafter: Drafter | None = (
        FusedDrafter(draft, lookup, experience.draft_trust) if draft else lookup
    )
    if drafter is None or not request.speculates:
        return NoGuesses()
    if constraint:
        drafter = ConstrainedDrafter(drafter, constraint, ends)
    if request.draft_tokens == "auto":
        return CostAware(drafter, experience.target_curve, ends)
    return FixedLength(drafter, request.draft_tokens)
