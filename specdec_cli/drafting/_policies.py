"""How many guesses to send: none, a fixed number, or as many as pay."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from specdec_cli.decoding._costs import CostCurve
from specdec_cli.decoding._pausing import Pausing, at_once, next_after_pauses
from specdec_cli.decoding._records import Guess, Round
from specdec_cli.drafting import _constants
from specdec_cli.drafting._plan import Plan
from specdec_cli.drafting._protocols import Drafter


class NoGuesses:
    def prepare(self, prompt: Sequence[int], room: int, prefill_seconds: float) -> None:
        """Plain decoding has nothing to prepare."""

    def draft(self, tokens: Sequence[int], room: int) -> Pausing[list[Guess]]:
        return at_once([])

    def observe(self, finished: Round) -> None:
        """Nor anything to learn."""


@dataclass
class _AnyPrice:
    room: int
    timed = False

    def seconds_saved(
        self, chances: Sequence[float], step: float, per_call: int, free: Sequence[float]
    ) -> float:
        return math.inf if self.room else 0.0


class FixedLength:
    def __init__(self, drafter: Drafter, length: int) -> None:
        self._drafter = drafter
        self._length = length

    def prepare(self, prompt: Sequence[int], room: int, prefill_seconds: float) -> None:
        budget = _AnyPrice(min(self._length, max(room - 1, 0)))
        self._drafter.prepare(prompt, budget, _constants.CATCH_UP_SHARE * prefill_seconds)

    def draft(self, tokens: Sequence[int], room: int) -> Pausing[list[Guess]]:
        budget = _AnyPrice(min(self._length, room))
        offered = self._drafter.guesses(tokens, budget)
        guesses = []
        while budget.room and (guess := (yield from next_after_pauses(offered))):
            guesses.append(guess)
            budget.room -= 1
        return guesses

    def observe(self, finished: Round) -> None:
        self._drafter.observe(finished)


class CostAware:
    """Sends the guesses that maximise expected tokens per second."""

    def __init__(self, drafter: Drafter, target: CostCurve, ends: Collection[int]) -> None:
        self._drafter = drafter
        self._curve = target
        self._ends = ends
        self._replayed = 0  # Tokens that the next call must decode again first.
        # Recent tokens, and the single-token calls that would have fitted into their time.
        self._recent_tokens = self._recent_calls = _constants.PRIOR_WEIGHT

    def prepare(self, prompt: Sequence[int], room: int, prefill_seconds: float) -> None:
        plan = self._plan(len(prompt), max(room - 1, 0))
        self._drafter.prepare(prompt, plan, _constants.CATCH_UP_SHARE * prefill_seconds)

    def draft(self, tokens: Sequence[int], room: int) -> Pausing[list[Guess]]:
        plan = self._plan(len(tokens), room)
        offered = self._drafter.guesses(tokens, plan)
        while plan.room and (guess := (yield from next_after_pauses(offered))):
            # The target finds the end by itself, but a guess that was drawn must be sent.
            if guess.drawn_from or guess.token not in self._ends:
                plan.add(guess)
            if guess.token in self._ends:
                break
        return plan.best()

    def observe(self, finished: Round) -> None:
        self._drafter.observe(finished)
        if finished.index == 0 or finished.finish_reason:  # Neither shows the size of a call.
            return
        context = finished.position
        replay = self._curve.replay_seconds(self._replayed, context) if self._replayed else 0.0
        size = len(finished.guesses) + 1
        own = self._curve.seconds(size, context)
        self._curve.observe(size, context, finished.verify_seconds * own / (own + replay))
        self._replayed = len(finished.tokens) if finished.rejection else 0
        verifying = self._curve.seconds(size, context) + replay
        # Drafting beyond that was catching up, which says nothing about the rounds to come.
        drafting = min(finished.draft_seconds, 2 * verifying)
        calls = (drafting + verifying) / self._curve.seconds(1, context)
        self._recent_tokens = _constants.SPEED_MEMORY * self._recent_tokens + len(finished.tokens)
        self._recent_calls = _constants.SPEED_MEMORY * self._recent_calls + calls

    def _plan(self, context: int, room: int) -> Plan:
        speedup = max(self._recent_tokens / self._recent_calls, 1.0)
        seconds = self._curve.at_every_size(context)
        costs = self._curve.costs
        restore = costs.restore_seconds if costs.replays else None
        return Plan(seconds, speedup / seconds[0], room, restore)
