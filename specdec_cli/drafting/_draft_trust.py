"""A draft model's record: how its guesses usually turn out, and how long it has been benched."""

from specdec_cli.drafting import _constants
from specdec_cli.drafting._odds import Trust


class DraftTrust(Trust):
    def __init__(self) -> None:
        super().__init__()
        self.usual_chance = _constants.USUAL_CHANCE
        self.sure_share = _constants.USUAL_CHANCE  # Of its guesses.
        self._weight = _constants.PRIOR_WEIGHT
        # A draft that is never sure of itself misses without surprising `Trust`, but not this.
        self.credit = _constants.FIRST_CREDIT
        self.patience = _constants.MISS_PATIENCE
        self.idle_rounds, self.idle_seconds = 0, 0.0

    def note(self, confidence: float) -> None:
        """The draft has made a guess."""
        self._weight = _constants.CHANCE_MEMORY * self._weight + 1
        self.usual_chance += (confidence - self.usual_chance) / self._weight
        self.sure_share += ((confidence > _constants.SURE_FROM) - self.sure_share) / self._weight
        self.idle_rounds, self.idle_seconds = 0, 0.0

    def forgive(self) -> None:
        self.usual_chance = max(self.usual_chance, _constants.USUAL_CHANCE)
        self.sure_share = max(self.sure_share, _constants.USUAL_CHANCE)
        self._weight = 1.0
        self.credit = max(self.credit, _constants.RETRY_CREDIT)
        self.patience *= _constants.PATIENCE_GROWTH
        self.idle_rounds = 0

    def _count(self, prior: float, right: bool) -> None:
        super()._count(prior, right)
        earned = _constants.HIT_CREDIT if right else -1
        self.credit = min(max(self.credit + earned, 0), _constants.MOST_CREDIT)
        if self.credit == _constants.MOST_CREDIT:
            self.patience = _constants.MISS_PATIENCE
