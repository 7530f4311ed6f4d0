"""When to call the draft: on the prompt, and for the next guess."""

from collections.abc import Sequence

from specdec_cli.decoding._records import Round
from specdec_cli.drafting import _constants
from specdec_cli.drafting._draft_trust import DraftTrust
from specdec_cli.drafting._protocols import Budget, Proposer


class DraftSchedule:
    """Calls the draft where that should save time.

    One that is behind must catch up first, and nobody knows how long the answer will be. So it
    waits until the savings that it has missed of late are a fair share of that cost.
    """

    def __init__(self, proposer: Proposer, trust: DraftTrust) -> None:
        self._proposer, self._trust = proposer, trust
        self._postponed_prompt: Sequence[int] = ()
        self._taken_in = 0  # How many of this round's guesses the proposer has seen.
        self._missed = self._missed_now = 0.0  # Seconds: in earlier rounds, and in this one.
        self._catching_up = 0.0
        self._idle_rounds, self._patience = 0, _constants.TIMING_PATIENCE

    def prepare(self, prompt: Sequence[int], budget: Budget, seconds: float) -> None:
        if not (budget.room and self._proposer.reaches(len(prompt))):
            return
        step, prefill = self._proposer.price(prompt)
        if prefill <= seconds and self._seconds_saved(step, [], budget):
            self._proposer.prefill(prompt)
        elif not budget.timed:
            self._postponed_prompt = prompt

    def begin_round(self, tokens: Sequence[int]) -> None:
        if self._postponed_prompt:  # The same calls as before the first token, so the same guesses.
            self._proposer.prefill(self._postponed_prompt)
            self._postponed_prompt = ()
        self._proposer.begin_round(tokens)

    def should_call(
        self, tokens: Sequence[int], made: Sequence[int], free: Sequence[float], budget: Budget
    ) -> bool:
        """Whether a call beats lookup's next guesses, whose chances are `free`."""
        proposer = self._proposer
        if not proposer.reaches(len(tokens) + len(made)):
            return False
        step, self._catching_up = proposer.price(tokens)
        saved = self._seconds_saved(step, free, budget)
        if not proposer.scores_ahead and proposer.guesses_per_call == 1:
            saved -= step * (len(made) - self._taken_in)
        self._missed_now = max(self._missed_now, saved)
        if saved <= 0 or self._missed + saved < _constants.CATCH_UP_SHARE * self._catching_up:
            return False
        self._taken_in, self._missed, self._missed_now = len(made) + 1, 0.0, 0.0
        return True

    def scored_ahead(self, free: Sequence[float], budget: Budget) -> int:
        """How many of lookup's guesses the draft should score in the same call."""
        return min(_likely(free), budget.room - 1) if free and budget.timed else 0

    def observe(self, finished: Round) -> None:
        """After a stall the draft looks slow, and while idle it gets no better timings."""
        self._idle_rounds = 0 if self._taken_in or not finished.index else self._idle_rounds + 1
        self._missed = _constants.MISSED_MEMORY * (self._missed + self._missed_now)
        self._taken_in, self._missed_now = 0, 0.0
        if self._idle_rounds:
            self._trust.note_idle_round(finished.verify_seconds, self._catching_up)
        if self._idle_rounds >= self._patience:
            self._patience *= _constants.PATIENCE_GROWTH
            self._proposer.forget_timings()

    def _seconds_saved(self, step: float, free: Sequence[float], budget: Budget) -> float:
        if budget.timed and not self._trust.allows_more_than(self._taken_in):
            return 0.0
        usual, ahead = self._trust.usual_chance, _likely(free)
        second_opinion = _constants.WHERE_LOOKUP_FAILS * usual
        chances = [chance + (1 - chance) * second_opinion for chance in free[:ahead]]
        chances += [usual] * (budget.room - ahead)
        per_call = ahead + 1 if self._proposer.scores_ahead else self._proposer.guesses_per_call
        return budget.seconds_saved(chances, step, per_call, free)


def _likely(free: Sequence[float]) -> int:
    for count, chance in enumerate(free):
        if count == _constants.MOST_SCORED or chance <= _constants.WORTH_SCORING:
            return count
    return len(free)
