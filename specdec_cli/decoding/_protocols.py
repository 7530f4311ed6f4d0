"""What a sequence needs from a model and from whatever guesses for it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from specdec_cli.decoding._pausing import Pausing
from specdec_cli.decoding._records import Guess, Round
from specdec_cli.decoding._sampling import Logits


class Model(Protocol):
    def start(self, prompt: Sequence[int]) -> tuple[Logits, float]:
        """The logits after a prompt, and the seconds that reading it cost when it was read."""

    def score(self, tokens: Sequence[int], guesses: Sequence[int], count: int) -> Iterator[Logits]:
        """Logits after each of the last `count` positions of `tokens + guesses`.

        `tokens` are final; `guesses` may be taken back by the next call. The call is made when a
        row is first asked for, in one pass with the calls that other sequences have queued.
        Each row is valid only until the next one is asked for.
        """


class Policy(Protocol):
    def prepare(self, prompt: Sequence[int], room: int, prefill_seconds: float) -> None:
        """A chance to read the prompt before the first token is shown."""

    def draft(self, tokens: Sequence[int], room: int) -> Pausing[list[Guess]]:
        """At most `room` guesses at what follows `tokens`. None is a normal answer."""

    def observe(self, finished: Round) -> None: ...
