"""Drafting under a constraint: forced text is a free guess, and a forbidden one is never sent."""

from collections.abc import Collection, Iterator, Sequence

from specdec_cli.decoding._acceptance import Proposal
from specdec_cli.decoding._masks import Constraint
from specdec_cli.decoding._pausing import Pausing, next_after_pauses
from specdec_cli.decoding._records import Guess, Round
from specdec_cli.drafting._protocols import Budget, Drafter, Proposer

SOURCE = "grammar"
_USUAL_SPELLING = 0.85  # The chance that the end of forced text is not part of a longer token.


class ConstrainedDrafter:
    def __init__(self, drafter: Drafter, constraint: Constraint, ends: Collection[int]) -> None:
        self._drafter = drafter
        self._constraint = constraint
        self._ends = ends

    def prepare(self, prompt: Sequence[int], budget: Budget, seconds: float) -> None:
        self._drafter.prepare(prompt, budget, seconds)

    def guesses(self, tokens: Sequence[int], budget: Budget) -> Iterator[Guess | None]:
        offered = self._drafter.guesses(tokens, budget)
        history = list(tokens)
        while not self._constraint.is_over(history):
            own = yield from next_after_pauses(offered)
            guess = self._choose(history, own)
            if guess is None:
                return
            yield guess
            if guess.token in self._ends:
                return
            if own and own.token != guess.token:
                offered = iter(())  # Its next guesses follow a token that was not sent.
            history.append(guess.token)

    def observe(self, finished: Round) -> None:
        self._drafter.observe(finished)

    def _choose(self, history: Sequence[int], own: Guess | None) -> Guess | None:
        forced = self._constraint.forced(history)
        if forced and forced.certain:
            return Guess(forced.token, SOURCE, 1.0)
        # A guess that was drawn came through the mask, and must reach the target.
        if own and own.drawn_from:
            return own
        likelier = own and (not forced or own.confidence > _USUAL_SPELLING)
        if own and likelier and self._constraint.admits(history, own.token):
            return own
        return forced and Guess(forced.token, SOURCE, _USUAL_SPELLING)


class SparedProposer:
    """Spares a proposer the steps whose result is forced. It reads them with its next one."""

    def __init__(self, proposer: Proposer, constraint: Constraint) -> None:
        self._proposer = proposer
        self._constraint = constraint
        self._tokens: Sequence[int] = ()
        self.guesses_per_call, self.scores_ahead = proposer.guesses_per_call, proposer.scores_ahead

    def begin_round(self, tokens: Sequence[int]) -> None:
        self._tokens = tokens
        self._proposer.begin_round(tokens)

    def has_scored(self, made: Sequence[int]) -> bool:
        return self._proposer.has_scored(made) or self._certain(made) is not None

    def propose(
        self, tokens: Sequence[int], made: Sequence[int], likely: Sequence[int]
    ) -> Pausing[Proposal]:
        if not self._proposer.has_scored(made) and (token := self._certain(made)) is not None:
            return Proposal(token, 1.0)
        return (yield from self._proposer.propose(tokens, made, likely))

    def prefill(self, prompt: Sequence[int]) -> None:
        self._proposer.prefill(prompt)

    def reaches(self, length: int) -> bool:
        return self._proposer.reaches(length)

    def price(self, tokens: Sequence[int]) -> tuple[float, float]:
        return self._proposer.price(tokens)

    def forget_timings(self) -> None:
        self._proposer.forget_timings()

    def _certain(self, made: Sequence[int]) -> int | None:
        forced = self._constraint.forced([*self._tokens, *made])
        return forced.token if forced and forced.certain else None
