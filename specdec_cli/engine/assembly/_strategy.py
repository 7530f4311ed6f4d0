"""From a request to the acceptance rule, the policy and the stop conditions of one generation."""

import functools
import secrets
from collections.abc import Callable, Collection, Sequence

from specdec_cli.config._settings import Request
from specdec_cli.decoding import _sequence
from specdec_cli.decoding._acceptance import Exact, rule_named
from specdec_cli.decoding._masks import Constraint, Mask, unmasked
from specdec_cli.decoding._protocols import Policy
from specdec_cli.decoding._sampling import Sampler
from specdec_cli.drafting._constrained import ConstrainedDrafter, SparedProposer
from specdec_cli.drafting._earlier_answers import EarlierAnswers
from specdec_cli.drafting._experience import Experience
from specdec_cli.drafting._fallback import OnFailure, WithFallback
from specdec_cli.drafting._fused_drafter import FusedDrafter
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._policies import CostAware, FixedLength, NoGuesses
from specdec_cli.drafting._protocols import Drafter, Proposer
from specdec_cli.engine._submission import Submission
from specdec_cli.engine.assembly._masking import masks_for
from specdec_cli.engine.assembly._proposers import Proposers
from specdec_cli.engine.loading._files import ModelFiles


def sequence_for(
    files: ModelFiles, submission: Submission, proposers: Proposers, clock: Callable[[], float]
) -> _sequence.Sequence:
    prompt, request, tokenizer = submission.prompt, submission.request, files.tokenizer
    masks = masks_for(files, prompt, request)
    if request.accept == "rejection" and request.draft in files.foreign_drafts:
        # Such a draft has no distribution over the target's tokens. Without one, sharing the
        # target's noise keeps more guesses than rejection sampling, and is as lossless.
        request = request.changed(accept="exact")
    rule = rule_for(request, tokenizer.ends, masks.draft, answer_start=len(prompt))
    draft = proposers.make(submission, rule)
    experience, predicted = proposers.experience(request), submission.predicted
    on_failure = functools.partial(proposers.fail, request)
    # Under the other rules the guesses decide the tokens, so the past must not steer them.
    earlier = experience.earlier_answers if submission.reuse and request.accept == "exact" else None
    policy = policy_for(
        request, draft, experience, tokenizer.ends, predicted, masks.guide, on_failure, earlier
    )
    room = files.context_limit - len(prompt)
    stopping = files.dialogue.stop_conditions(prompt, request, room, submission.messages)
    return _sequence.Sequence(
        *(prompt, policy, rule, stopping, clock),
        mask=masks.target,
        explain=request.explain,
        logprobs=request.logprobs,
    )


def seed_of(request: Request) -> int:
    """The seed that was given, or a fresh one."""
    return secrets.randbelow(2**32) if request.seed is None else request.seed


def rule_for(
    request: Request, ends: Collection[int], draft_mask: Mask = unmasked, *, answer_start: int
) -> Exact:
    sampler = Sampler(
        request.temperature,
        request.top_k,
        request.top_p,
        request.min_p,
        request.repeat_penalty,
        seed_of(request),
        request.presence_penalty,
        request.frequency_penalty,
        answer_start,
    )
    return rule_named(request.accept, sampler, request.threshold, ends, draft_mask)


def policy_for(
    request: Request,
    draft: Proposer | None,
    experience: Experience,
    ends: Collection[int],
    predicted: Sequence[int] = (),
    constraint: Constraint | None = None,
    on_failure: OnFailure | None = None,
    earlier: EarlierAnswers | None = None,
) -> Policy:
    if draft and constraint:
        draft = SparedProposer(draft, constraint)
    lookup = LookupDrafter(predicted, experience.lookup_trust, earlier) if request.lookup else None
    drafter: Drafter | None = (
        FusedDrafter(draft, lookup, experience.draft_trust) if draft else lookup
    )
    if drafter is None or not request.speculates:
        return NoGuesses()
    if draft and on_failure:
        drafter = WithFallback(drafter, lookup, on_failure)
    if constraint:
        drafter = ConstrainedDrafter(drafter, constraint, ends)
    if request.draft_tokens == "auto":
        return CostAware(drafter, experience.target_curve, ends)
    return FixedLength(drafter, request.draft_tokens)
