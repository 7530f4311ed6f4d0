"""Whether to run the draft model: on the prompt, for the next guess, and again once benched."""

from collections.abc import Sequence

from specdec_cli.decoding._records import Round
from specdec_cli.drafting import _constants
from specdec_cli.drafting._draft_trust import DraftTrust
from specdec_cli.drafting._protocols import Budget, Offer, Proposer


class Gate:
    """Runs the model where a call should save time.

    One that is behind must catch up first, and nobody knows how long the answer will be. So it
    waits until the savings that it has missed are a fair share of that cost, and come fast enough
    to repay the rest.
    """

    def __init__(self, model: Proposer, trust: DraftTrust) -> None:
        self._model = model
        self._trust = trust
        self._unread: Sequence[int] = ()
        self._calls = 0  # In this round.
        self._followed = 0  # How many of this round's guesses the model need not step over.
        self._missed = self._missed_now = 0.0  # Seconds: in earlier rounds, and in this one.
        self._waited_rounds = 0  # Those in which it missed any.
        self._catching_up = 0.0
        self._idle_rounds, self._timing_patience = 0, _constants.TIMING_PATIENCE

    def prepare(self, prompt: Sequence[int], budget: Budget, seconds: float) -> None:
        if not (budget.room and self._model.reaches(len(prompt))):
            return
        step, reading = self._model.price(prompt)
        if reading <= seconds and self._seconds_saved(step, [], budget):
            self._model.prefill(prompt)
        elif not budget.timed:
            self._unread = prompt

    def begin_round(self, tokens: Sequence[int]) -> None:
        if self._unread:  # The same calls as before the first token, so the same guesses.
            self._model.prefill(self._unread)
            self._unread = ()
        self._model.begin_round(tokens)
        self._calls = self._followed = 0

    def opens(
        self, tokens: Sequence[int], made: Sequence[int], free: Sequence[float], budget: Budget
    ) -> bool:
        """Whether a call beats lookup's next guesses, whose chances are `free`."""
        model = self._model
        if not model.reaches(len(tokens) + len(made)):
            return False
        step, self._catching_up = model.price(tokens)
        saved = self._seconds_saved(step, free, budget)
        if not model.scores_ahead and model.guesses_per_call == 1:
            saved -= step * (len(made) - self._followed)
        self._missed_now = max(self._missed_now, saved)
        if saved <= 0 or not self._repays(self._missed + saved, step, budget):
            return False
        self._missed, self._missed_now, self._waited_rounds = 0.0, 0.0, 0
        self._calls, self._followed = self._calls + 1, len(made) + 1
        return True

    def riders(self, free: Sequence[float], budget: Budget) -> int:
        """How many of lookup's guesses the model should score in the same call."""
        return min(_likely(free), budget.room - 1) if free and budget.timed else 0

    def observe(self, finished: Round) -> None:
        """A stall or a hard passage may have benched the model: forgive it, ever more rarely."""
        self._waited_rounds += self._missed_now > 0
        self._missed, self._missed_now = self._missed + self._missed_now, 0.0
        self._idle_rounds = 0 if self._calls else self._idle_rounds + 1
        if self._calls:
            return
        if self._idle_rounds >= self._timing_patience:
            self._timing_patience *= _constants.PATIENCE_GROWTH
            self._model.forget_timings()
        trust = self._trust
        trust.idle_rounds += 1
        trust.idle_seconds += finished.verify_seconds
        first_time = trust.patience == _constants.MISS_PATIENCE
        affordable = self._catching_up <= _constants.RETRY_SHARE * trust.idle_seconds
        if trust.idle_rounds >= trust.patience and (trust.credit or first_time or affordable):
            trust.forgive()

    def _repays(self, missed: float, step: float, budget: Budget) -> bool:
        rounds_left = max(budget.tokens_left / _constants.TOKENS_PER_ROUND, 1.0)
        to_come = missed / (self._waited_rounds + 1) * rounds_left
        # Savings are estimates, so they must also cover a step a round, or the same cost again.
        to_come -= min(step * rounds_left, self._catching_up)
        return min(missed / _constants.WAKING_SHARE, to_come) >= self._catching_up

    def _seconds_saved(self, step: float, free: Sequence[float], budget: Budget) -> float:
        model, trust, riders = self._model, self._trust, _likely(free)
        on_trial = trust.credit <= _constants.FIRST_CREDIT  # Then its drafts are kept short.
        if budget.timed and on_trial and 2 * self._calls >= trust.credit:
            return 0.0
        mended = _constants.MENDED_SHARE * trust.usual_chance
        chances = [chance + (1 - chance) * mended for chance in free[:riders]]
        chances += [trust.usual_chance] * (budget.room - riders)
        per_call = riders + 1 if model.scores_ahead else model.guesses_per_call
        return budget.seconds_saved(Offer(chances, trust.sure_share, step, per_call), free)


def _likely(free: Sequence[float]) -> int:
    for count, chance in enumerate(free):
        if count == _constants.MOST_SCORED or chance <= _constants.WORTH_SCORING:
            return count
    return len(free)
