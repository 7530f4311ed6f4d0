"""What a drafter provides, and what it may ask the policy."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from specdec_cli.decoding._acceptance import Proposal
from specdec_cli.decoding._pausing import Pausing
from specdec_cli.decoding._records import Guess, Round


class Budget(Protocol):
    @property
    def room(self) -> int:
        """How many more guesses fit into this round."""

    @property
    def timed(self) -> bool:
        """If not, the guesses must not depend on any timing, so that a run repeats exactly."""

    def seconds_saved(
        self, chances: Sequence[float], step: float, per_call: int, free: Sequence[float]
    ) -> float:
        """What guesses with these `chances` gain over the `free` ones, or else 0.

        A call takes `step` seconds. The first gives `per_call` guesses, and each later one, one.
        """


class Drafter(Protocol):
    def prepare(self, prompt: Sequence[int], budget: Budget, seconds: float) -> None:
        """Spend at most `seconds` on the prompt before the first token is shown."""

    def guesses(self, tokens: Sequence[int], budget: Budget) -> Iterator[Guess | None]:
        """Yield lazily, and ask the budget before any step that costs time. None is a pause."""

    def observe(self, finished: Round) -> None:
        """Hear how the round ended."""


class Proposer(Protocol):
    """Anything whose guesses cost time, one after another. `FusedDrafter` joins it with lookup."""

    @property
    def guesses_per_call(self) -> int:
        """More than 1 where a call gives a whole block."""

    @property
    def scores_ahead(self) -> bool:
        """Whether one call can take in several guesses. If not, each costs a call."""

    def prefill(self, prompt: Sequence[int]) -> None:
        """Prefill the prompt now. Without this call, the first proposal has to."""

    def begin_round(self, tokens: Sequence[int]) -> None: ...

    def reaches(self, length: int) -> bool:
        """Whether it can continue a text this long."""

    def has_scored(self, made: Sequence[int]) -> bool:
        """Whether the proposal that follows the guesses `made` is already paid for."""

    def price(self, tokens: Sequence[int]) -> tuple[float, float]:
        """Seconds for one step, and for catching up with `tokens` first."""

    def forget_timings(self) -> None: ...

    def propose(
        self, tokens: Sequence[int], made: Sequence[int], likely: Sequence[int]
    ) -> Pausing[Proposal]:
        """What follows `made`. It may score `likely` too, in case the guesses go that way."""
