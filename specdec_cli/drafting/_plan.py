"""One round's sums: what the guesses so far should gain, and whether more would pay."""

from collections.abc import Callable, Sequence

from specdec_cli.decoding._records import Guess
from specdec_cli.drafting._protocols import Offer

# A paid guess can be dropped, or followed up, once its confidence is known. That is worth more
# than its average chance shows, so it is judged as two cases: a sure one and a doubtful one.
_SURE = 0.97
_SURE_SHARE_OF_CHANCE = 0.95
_HOPELESS = 0.02
_FALLING_BEHIND = 0.4  # Steps that a drafter loses next round, reading its own last guess.
_WAKING_HURDLE = 0.2  # Catching up is lost for good if the drafter then only breaks even.
_HURDLE = 0.05  # Estimates err, and choosing the best one favours those that err upwards.


class Plan:
    """Gains are in tokens: those expected, less those that the time would yield anyway."""

    timed = True

    def __init__(
        self,
        verify_seconds: Callable[[int], float],
        *,
        tokens_per_second: float,
        room: int,
        rounds_left: float,
        replays: bool,
    ) -> None:
        self.room = room
        self._rate = tokens_per_second
        self._verify_seconds = verify_seconds
        self._rounds_left = rounds_left
        self._replays = replays
        self._prices = [self._rate * verify_seconds(1)]  # By the number of guesses.
        self._guesses: list[Guess] = []
        self._reach = 1.0  # The chance that every guess so far is kept.
        self._expected = 0.0
        self._best_gain = _HURDLE
        self._best_count = 0

    def add(self, guess: Guess) -> None:
        self._expected += self._worth(len(self._guesses), self._reach, guess.confidence)
        self._reach *= guess.confidence
        self._guesses.append(guess)
        self.room = self.room - 1 if self._reach > _HOPELESS else 0
        gain = self._expected - self._price(len(self._guesses)) + self._prices[0]
        if gain > self._best_gain or guess.drawn_from:
            self._best_gain, self._best_count = gain, len(self._guesses)

    def best(self) -> list[Guess]:
        return self._guesses[: self._best_count]

    def prefers(self, offer: Offer, free: Sequence[float]) -> bool:
        step = self._rate * offer.seconds_each
        if step >= self._reach or not offer.chances:
            return False
        first, *rest = offer.chances
        sure = max(first, _SURE)
        share = first * _SURE_SHARE_OF_CHANCE
        doubtful = (first - share * sure) / (1 - share)
        paid = share * self._outlook([sure, *rest], step)
        paid += (1 - share) * self._outlook([doubtful, *rest], step)
        catching_up = self._rate * offer.seconds_once / self._rounds_left
        if not self._guesses:
            catching_up += _FALLING_BEHIND * step
        if offer.far_behind:
            catching_up += _WAKING_HURDLE
        return paid - step - catching_up > self._outlook(free, 0.0)

    def _outlook(self, chances: Sequence[float], step: float) -> float:
        """The best gain with some of these guesses added; each after the first costs `step`."""
        best, reach, count = self._best_gain, self._reach, len(self._guesses)
        expected = self._expected + self._prices[0] + step
        for chance in chances[: self.room]:
            expected += self._worth(count, reach, chance) - step
            reach *= chance
            count += 1
            best = max(best, expected - self._price(count))
            if reach < max(step, _HOPELESS):
                break
        return best

    def _worth(self, before: int, reach: float, chance: float) -> float:
        replay = self._price(before) if self._replays else 0.0
        return reach * (chance - (1 - chance) * replay)

    def _price(self, guesses: int) -> float:
        while len(self._prices) <= guesses:
            self._prices.append(self._rate * self._verify_seconds(len(self._prices) + 1))
        return self._prices[guesses]
