"""Guesses from a draft model or a head, with lookup as a second opinion and as a shortcut."""

from collections.abc import Iterator, Sequence

from specdec_cli.decoding._acceptance import Proposal
from specdec_cli.decoding._records import Guess, Round
from specdec_cli.drafting import _constants, _odds
from specdec_cli.drafting._draft_trust import DraftTrust
from specdec_cli.drafting._lookup_drafter import NOTHING, Continuation, LookupDrafter
from specdec_cli.drafting._protocols import Budget, Proposer
from specdec_cli.drafting._schedule import DraftSchedule

SOURCE = "draft"


class FusedDrafter:
    def __init__(
        self, model: Proposer, lookup: LookupDrafter | None, trust: DraftTrust | None = None
    ) -> None:
        self._model = model
        self._lookup = lookup
        self._trust = trust or DraftTrust()
        self._schedule = DraftSchedule(model, self._trust)
        self._made: list[Guess] = []

    def prepare(self, prompt: Sequence[int], budget: Budget, seconds: float) -> None:
        if self._lookup:
            self._lookup.prepare(prompt, budget, seconds)
        self._schedule.prepare(prompt, budget, seconds)

    def guesses(self, tokens: Sequence[int], budget: Budget) -> Iterator[Guess | None]:
        self._schedule.begin_round(tokens)
        self._made = []
        made: list[int] = []
        free = NOTHING
        while True:
            if self._lookup and not free.tokens:
                free = self._lookup.continuation(tokens, made, budget.room)
            if self._model.has_scored(made) or self._schedule.should_call(
                tokens, made, free.chances, budget
            ):
                likely = free.tokens[: self._schedule.scored_ahead(free.chances, budget)]
                guess = self._fuse((yield from self._model.propose(tokens, made, likely)), free)
            elif free.tokens:
                guess = free.first()
            else:
                return
            self._made.append(guess)
            made.append(guess.token)
            yield guess
            free = free.after(guess.token)

    def observe(self, finished: Round) -> None:
        if self._lookup:
            self._lookup.observe(finished)
        self._trust.learn(self._made, finished.tokens, SOURCE)
        self._schedule.observe(finished)
        self._made = []

    def _fuse(self, proposal: Proposal, free: Continuation) -> Guess:
        token, certainty, drawn_from = proposal
        agreeing = free.length if free.tokens[:1] == [token] else 0
        dissenting = free.length if free.tokens and not agreeing else 0
        features = _odds.draft_features(certainty, agreeing, dissenting)
        chance = self._trust.chance(_constants.DRAFT_ODDS, features)
        self._trust.note_guess(chance)
        # A guess that was drawn must stand, whatever lookup thinks of it.
        if self._lookup and dissenting and drawn_from is None:
            features = _odds.overruling_features(dissenting, certainty)
            against = self._lookup.trust.chance(_constants.OVERRULING_ODDS, features)
            if against > chance:
                return Guess(free.tokens[0], free.first().source, against)
        return Guess(token, SOURCE, chance, drawn_from)
