"""The acceptance rules. Each also says how a draft model must guess under it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from specdec_cli.decoding._masks import Mask, unmasked
from specdec_cli.decoding._records import Guess, Rejection
from specdec_cli.decoding._row import leader_and_share
from specdec_cli.decoding._sampling import Distribution, Logits, Sampler

# Streams of noise. The target's own picks use stream 0.
_ACCEPT_STREAM, _REPLACE_STREAM, _FIRST_DRAFT_STREAM = 1, 2, 3
_DRAFT_TOP_K = 1024  # A guess need not be exact, and the unlikely tokens are the costly ones.


class Proposal(NamedTuple):
    token: int
    certainty: float  # The draft's own probability for the token, with the noise added.
    drawn_from: Distribution | None = None


class Judgement(NamedTuple):
    token: int  # The guess, if it is kept.
    given_up: float | None = None


class Exact:
    """Keeps a guess that is the target's own pick. The draft shares the target's noise."""

    def __init__(self, sampler: Sampler, draft_mask: Mask = unmasked) -> None:
        self.sampler = sampler
        self._draft_sampler = replace(sampler, top_k=sampler.top_k or _DRAFT_TOP_K)
        self._draft_mask = draft_mask

    def propose(self, logits: Logits, history: Sequence[int], round_start: int) -> Proposal:
        logits = self._draft_mask(logits, history)
        if self.sampler.temperature == 0:
            return Proposal(*leader_and_share(self.sampler.penalised(logits, history)))
        return _sample(self._draft_sampler, logits, history, stream=0)._replace(drawn_from=None)

    def judge(self, logits: Logits, history: Sequence[int], guess: Guess | None) -> Judgement:
        return Judgement(self.sampler.pick(logits, history))

    def explain(
        self, logits: Logits, history: Sequence[int], guess: Guess, token: int
    ) -> Rejection:
        target = self.sampler.distribution(logits, history)
        return Rejection(guess, token, target.of(guess.token), target.of(token))


def _sample(sampler: Sampler, logits: Logits, history: Sequence[int], stream: int) -> Proposal:
    distribution, scores = sampler.scores(logits, history, stream)
    certainty = 1 / float(np.exp(scores - scores.max()).sum())
    return Proposal(int(distribution.tokens[scores.argmax()]), certainty, distribution)


class RejectionSampling(Exact):
    """Keeps a guess with chance min(1, p/q), or else draws from max(0, p - q).

    For temperatures above 0: at 0 this is `Exact`.
    """

    def propose(self, logits: Logits, history: Sequence[int], round_start: int) -> Proposal:
        # Fresh noise each round: a discarded guess has steered the policy, so its noise is spent.
        stream = _FIRST_DRAFT_STREAM + round_start
        return _sample(self.sampler, self._draft_mask(logits, history), history, stream)

    def judge(self, logits: Logits, history: Sequence[int], guess: Guess | None) -> Judgement:
        if guess is None:
            return super().judge(logits, history, guess)
        position, guessed = len(history), np.array([guess.token])
        target = self.sampler.distribution(logits, history)
        draft = guess.drawn_from or Distribution(guessed, np.ones(1))
        draw = self.sampler.uniform(guessed, position, _ACCEPT_STREAM)[0]
        if draw * draft.of(guess.token) < target.of(guess.token):
            return Judgement(guess.token)
        excess = target.probabilities - draft.at(target.tokens)
        left = excess > 0
        # Rounding alone can leave nothing, when the two distributions are the same.
        residual = Distribution(target.tokens[left], excess[left]) if left.any() else target
        return Judgement(self.sampler.draw(residual, position, _REPLACE_STREAM))


class Threshold(Exact):
    """Also keeps a guess that has `ratio` times the likeliest token's probability. Lossy."""

    def __init__(
        self, sampler: Sampler, ratio: float, ends: Collection[int], draft_mask: Mask = unmasked
    ) -> None:
        super().__init__(sampler, draft_mask)
        self._ratio = ratio
        self._ends = ends

    def judge(self, logits: Logits, history: Sequence[int], guess: Guess | None) -> Judgement:
        own = super().judge(logits, history, guess)
        if guess is None or own.token == guess.token or own.token in self._ends:
            return own
        target = self.sampler.distribution(logits, history)
        ratio = target.of(guess.token) / float(target.probabilities.max())
        return Judgement(guess.token, math.log(1 / ratio)) if ratio >= self._ratio else own


def rule_named(
    name: str,
    sampler: Sampler,
    threshold: float,
    ends: Collection[int],
    draft_mask: Mask = unmasked,
) -> Exact:
    if name == "threshold":
        return Threshold(sampler, threshold, ends, draft_mask)
    if name == "rejection" and sampler.temperature > 0:
        return RejectionSampling(sampler, draft_mask)
    return Exact(sampler, draft_mask)
