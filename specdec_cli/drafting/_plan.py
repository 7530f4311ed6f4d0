"""The objective. A round sends the first n guesses, with the n that maximises

    gain(n) = sum(c[1] * ... * c[i] for i in 1..n) - speed * (verify(n + 1) - verify(1) + drafting)

where c[i] is a guess's confidence, and speed is the recent tokens per second: the tokens that
the guesses should add, less those that the same time would have given anyway.
"""

from collections.abc import Sequence

from specdec_cli.decoding._records import Guess
from specdec_cli.drafting import _constants


class Plan:
    """One round's guesses so far. Drafting that is already paid for no longer counts."""

    timed = True

    def __init__(
        self,
        verify_seconds: Sequence[float],
        speed: float,
        room: int,
        restore: float | None = None,
    ) -> None:
        """`verify_seconds` has each size from 1.

        Where a miss makes the target decode the kept tokens again, it also takes `restore` seconds.
        """
        self.room = min(room, len(verify_seconds) - 1)
        self._speed = speed
        self._prices = [speed * seconds for seconds in verify_seconds]  # By the number of guesses.
        self._replays, self._restore = restore is not None, speed * (restore or 0.0)
        self._guesses: list[Guess] = []
        self._reach = 1.0  # The chance that every guess so far is kept.
        self._worth = self._prices[0]  # gain(n), before the price of verifying is taken off.
        self._best_gain = _constants.LEAST_GAIN
        self._best_count = 0

    def add(self, guess: Guess) -> None:
        self._worth += self._reach * self._net(guess.confidence, len(self._guesses))
        self._reach *= guess.confidence
        self._guesses.append(guess)
        self.room = self.room - 1 if self._reach > _constants.HOPELESS_CHANCE else 0
        count = len(self._guesses)
        gain = self._worth - self._prices[count]
        if gain > self._best_gain or guess.drawn_from:
            self._best_gain, self._best_count = gain, count
        elif self._outlook([1.0] * self.room, 0.0, 1) == self._best_gain:
            self.room = 0  # Not even free and certain guesses would make up for this one.

    def best(self) -> list[Guess]:
        return self._guesses[: self._best_count]

    def seconds_saved(
        self, chances: Sequence[float], step: float, per_call: int, free: Sequence[float]
    ) -> float:
        step *= self._speed
        if not self.room or step >= self._reach * len(chances):
            return 0.0
        # The first guess can be dropped, or followed up, once its confidence is known. That is
        # worth more than its average chance shows, so it is judged as a sure or a doubtful one.
        first, *rest = chances[: self.room]
        sure, share = max(first, _constants.SURE_CHANCE), first * _constants.SURE_CHANCE
        doubtful = (first - share * sure) / (1 - share)
        paid = share * self._outlook([sure, *rest], step, per_call)
        paid += (1 - share) * self._outlook([doubtful, *rest], step, per_call)
        unpaid = self._outlook(free, 0.0, 1) if free else self._best_gain
        return max(paid - step - unpaid, 0.0) / self._speed

    def _outlook(self, chances: Sequence[float], step: float, per_call: int) -> float:
        """The best gain with some of these guesses added. Each further call costs `step`."""
        best, reach, worth = self._best_gain, self._reach, self._worth
        least, replays = max(step / per_call, _constants.HOPELESS_CHANCE), self._replays
        count, prices = len(self._guesses), self._prices
        covered = count + per_call
        for chance in chances[: self.room]:
            worth += reach * (self._net(chance, count) if replays else chance)
            reach *= chance
            count += 1
            if count > covered:
                worth -= step
            if worth - prices[count] > best:
                best = worth - prices[count]
            if reach < least:
                break
        return best

    def _net(self, chance: float, before: int) -> float:
        replay = self._restore + self._prices[before] if self._replays else 0.0
        return chance - (1 - chance) * replay
