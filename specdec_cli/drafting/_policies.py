"""How many guesses to send: none, a fixed number, or as many as pay."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from specdec_cli.decoding._costs import CostCurve
from specdec_cli.decoding._records import Guess, Round
from specdec_cli.drafting._plan import Plan
from specdec_cli.drafting._protocols import Drafter, Offer

# The drafter may delay the first token by this share of the target's prefill.
_PREPARATION_SHARE = 0.08
_SPEEDUP_MEMORY = 0.95
_SHORTEST_EXPECTED_REST = 128


class NoGuesses:
    def prepare(self, prompt: Sequence[int], room: int, prefill_seconds: float) -> None:
        """Plain decoding has nothing to prepare."""

    def draft(self, tokens: Sequence[int], room: int) -> list[Guess]:
        return []

    def observe(self, finished: Round) -> None:
        """Nor anything to learn."""


@dataclass
class _AnyPrice:
    room: int
    timed = False

    def prefers(self, offer: Offer, free: Sequence[float]) -> bool:
        return self.room > 0


class FixedLength:
    def __init__(self, drafter: Drafter, length: int) -> None:
        self._drafter = drafter
        self._length = length

    def prepare(self, prompt: Sequence[int], room: int, prefill_seconds: float) -> None:
        self._drafter.prepare(prompt, _AnyPrice(room - 1), prefill_seconds)

    def draft(self, tokens: Sequence[int], room: int) -> list[Guess]:
        budget = _AnyPrice(min(self._length, room))
        offered = self._drafter.guesses(tokens, budget)
        guesses = []
        while budget.room and (guess := next(offered, None)):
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
        self._generated = 0
        self._replayed = 0  # Tokens that the next call must decode again first.
        # Recent tokens, and the single-token calls that would have fitted into their time.
        self._recent_tokens = self._recent_calls = 3.0

    def prepare(self, prompt: Sequence[int], room: int, prefill_seconds: float) -> None:
        plan = self._plan(len(prompt), max(room - 1, 0))
        self._drafter.prepare(prompt, plan, _PREPARATION_SHARE * prefill_seconds)

    def draft(self, tokens: Sequence[int], room: int) -> list[Guess]:
        plan = self._plan(len(tokens), room)
        offered = self._drafter.guesses(tokens, plan)
        while plan.room and (guess := next(offered, None)):
            # The target finds the end by itself, but a guess that was drawn must be sent.
            if guess.drawn_from or guess.token not in self._ends:
                plan.add(guess)
            if guess.token in self._ends:
                break
        return plan.best()

    def observe(self, finished: Round) -> None:
        if finished.index == 0:
            return
        self._drafter.observe(finished)
        context = finished.position
        replay = self._curve.seconds(self._replayed, context) if self._replayed else 0.0
        self._curve.observe(len(finished.guesses) + 1, context, finished.verify_seconds - replay)
        rolled_back = self._curve.costs.replays and finished.rejection
        self._replayed = len(finished.tokens) if rolled_back else 0
        verifying = self._curve.seconds(len(finished.guesses) + 1, context) + replay
        # Drafting beyond that was catching up, which says nothing about the rounds to come.
        drafting = min(finished.draft_seconds, 2 * verifying)
        calls = (drafting + verifying) / self._curve.seconds(1, context)
        self._generated += len(finished.tokens)
        self._recent_tokens = _SPEEDUP_MEMORY * self._recent_tokens + len(finished.tokens)
        self._recent_calls = _SPEEDUP_MEMORY * self._recent_calls + calls

    def _plan(self, context: int, room: int) -> Plan:
        speedup = max(self._recent_tokens / self._recent_calls, 1.0)
        # An answer that has run long will probably run as long again.
        tokens_left = min(room + 1, max(self._generated, _SHORTEST_EXPECTED_REST))
        return Plan(
            lambda width: self._curve.seconds(width, context),
            tokens_per_second=speedup / self._curve.seconds(1, context),
            room=min(room, self._curve.widest - 1),
            rounds_left=max(tokens_left / 3, 1.0),
            replays=self._curve.costs.replays,
        )
