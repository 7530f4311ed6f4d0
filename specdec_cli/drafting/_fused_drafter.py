"""Guesses from a draft model or a head, with lookup as a second opinion and as a shortcut."""

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile

from specdec_cli.decoding._acceptance import Proposal
from specdec_cli.decoding._records import Guess, Round
from specdec_cli.drafting import _odds
from specdec_cli.drafting._lookup import Match
from specdec_cli.drafting._lookup_drafter import LookupDrafter
from specdec_cli.drafting._protocols import Budget, Offer, Proposer

SOURCE = "draft"
_USUAL_CHANCE = 0.75
_USUAL_CHANCE_RATE = 0.3
_MENDED_SHARE = 0.75  # Of the tokens that lookup gets wrong, those that the model gets right.
_WORTH_SCORING = 0.6  # Lookup guesses this likely ride along in the model's batch.
_MOST_SCORED = 7
_FIRST_PATIENCE = 12


class FusedDrafter:
    def __init__(
        self, model: Proposer, lookup: LookupDrafter | None, trust: _odds.Trust | None = None
    ) -> None:
        self._model = model
        self._lookup = lookup
        self._trust = trust or _odds.Trust()
        self._usual_chance = _USUAL_CHANCE
        self._made: list[Guess] = []
        self._idle_rounds = 0
        self._patience = _FIRST_PATIENCE

    def prepare(self, prompt: Sequence[int], budget: Budget, seconds: float) -> None:
        if self._lookup:
            self._lookup.prepare(prompt, budget, seconds)
        offer = self._offer(prompt, [], budget.room)
        offer = offer._replace(seconds_once=max(offer.seconds_once - seconds, 0.0))
        if budget.prefers(offer, []) and self._model.reaches(len(prompt)):
            self._model.read(prompt, seconds if budget.timed else math.inf)

    def guesses(self, tokens: Sequence[int], budget: Budget) -> Iterator[Guess]:
        self._model.begin_round(tokens)
        self._made = []
        made: list[int] = []
        while True:
            match, free = Match([], 0), list[Guess]()
            if self._lookup:
                match, free = self._lookup.continuation(tokens, made, budget.room)
            if self._model.has_scored(made) or self._worth_calling(tokens, made, free, budget):
                likely = takewhile(lambda guess: guess.confidence > _WORTH_SCORING, free)
                room = min(_MOST_SCORED, budget.room - 1) if budget.timed else 0
                ahead = [guess.token for guess in likely][:room]
                guess = self._fuse(self._model.propose(tokens, made, ahead), match, free)
            elif free:
                guess = free[0]
            else:
                return
            self._made.append(guess)
            made.append(guess.token)
            yield guess

    def observe(self, finished: Round) -> None:
        if self._lookup:
            self._lookup.observe(finished)
        self._idle_rounds += 1
        self._trust.learn(self._made, finished.tokens, SOURCE)
        self._made = []

    def _worth_calling(
        self, tokens: Sequence[int], made: Sequence[int], free: Sequence[Guess], budget: Budget
    ) -> bool:
        if not self._model.reaches(len(tokens) + len(made)):
            return False
        chances = [guess.confidence for guess in free]
        # Later rounds repay catching up, and they cannot count on this round's luck with lookup.
        usual = self._offer(tokens, [], budget.room)
        repaid = not usual.far_behind or budget.prefers(usual, [])
        if repaid and budget.prefers(self._offer(tokens, chances, budget.room), chances):
            self._idle_rounds = 0
            return True
        if self._idle_rounds >= self._patience:
            # A hard passage or a stall may have benched the model: forgive it, ever more rarely.
            self._idle_rounds, self._patience = 0, 2 * self._patience
            self._usual_chance = _USUAL_CHANCE
            self._trust.forget(0.5)
            self._model.forget_timings()
        return False

    def _offer(self, tokens: Sequence[int], free: Sequence[float], room: int) -> Offer:
        chances = [self._usual_chance] * room
        for ahead, chance in enumerate(free):
            if chance < _WORTH_SCORING:
                break
            chances[ahead] = chance + (1 - chance) * _MENDED_SHARE * self._usual_chance
        return Offer(chances, *self._model.price(tokens))

    def _fuse(self, proposal: Proposal, match: Match, free: Sequence[Guess]) -> Guess:
        token, certainty, drawn_from = proposal
        agreeing = match.length if match.tokens[:1] == [token] else 0
        dissenting = match.length if free and not agreeing else 0
        chance = self._trust.chance(_odds.of_draft(certainty, agreeing, dissenting))
        self._usual_chance += _USUAL_CHANCE_RATE * (chance - self._usual_chance)
        # A guess that was drawn must stand, whatever lookup thinks of it.
        if self._lookup and dissenting and drawn_from is None:
            against = self._lookup.trust.chance(
                _odds.of_lookup_against_draft(dissenting, certainty)
            )
            if against > chance:
                return Guess(free[0].token, free[0].source, against)
        return Guess(token, SOURCE, chance, drawn_from)
