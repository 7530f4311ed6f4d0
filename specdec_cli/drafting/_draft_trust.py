"""How a draft's guesses have fared of late, and when an idle draft is tried again."""

from specdec_cli.drafting import _constants
from specdec_cli.drafting._odds import Trust


class DraftTrust(Trust):
    def __init__(self) -> None:
        super().__init__()
        self.usual_chance = _constants.USUAL_CHANCE  # Of a guess that has not been made yet.
        self._misses_left = _constants.FIRST_MISSES
        self._weight = _constants.PRIOR_WEIGHT
        self._idle_rounds, self._idle_seconds = 0, 0.0
        self._patience = _constants.MISS_PATIENCE

    def allows_more_than(self, guesses: int) -> bool:
        """An unproven draft gets few guesses a round, and a useless one gets none."""
        return self._misses_left > min(2 * guesses, _constants.FIRST_MISSES)

    def note_guess(self, confidence: float) -> None:
        self._weight = _constants.CHANCE_MEMORY * self._weight + 1
        self.usual_chance += (confidence - self.usual_chance) / self._weight
        self._idle_rounds, self._idle_seconds = 0, 0.0

    def note_idle_round(self, seconds: float, catching_up: float) -> None:
        """Now and then it gets another try, since a hard passage may be all that stopped it."""
        self._idle_rounds += 1
        self._idle_seconds += seconds
        proved_useless = not self._misses_left and self._patience > _constants.MISS_PATIENCE
        too_dear = proved_useless and catching_up > _constants.RETRY_SHARE * self._idle_seconds
        if self._idle_rounds < self._patience or too_dear:
            return
        self.usual_chance = max(self.usual_chance, _constants.USUAL_CHANCE)
        self._misses_left = max(self._misses_left, _constants.RETRY_MISSES)
        self._weight, self._idle_rounds = 1.0, 0
        self._patience *= _constants.PATIENCE_GROWTH

    def _count(self, prior: float, right: bool) -> None:
        super()._count(prior, right)
        change = _constants.MISSES_PER_HIT if right else -1
        self._misses_left = min(max(self._misses_left + change, 0), _constants.MOST_MISSES)
        if self._misses_left == _constants.MOST_MISSES:
            self._patience = _constants.MISS_PATIENCE
