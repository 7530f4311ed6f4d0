"""What the loop yields. The live view, tables, traces and benchmarks are folds over these."""

from dataclasses import dataclass, field
from typing import Literal

from specdec_cli.decoding._logprobs import Logprobs
from specdec_cli.decoding._sampling import Distribution

FinishReason = Literal["eos", "stop", "length", "context"]
TARGET = "target"


@dataclass(frozen=True, slots=True)
class Guess:
    token: int
    source: str  # "draft", "lookup" or "grammar"
    confidence: float  # The chance that it is kept, if the guesses before it are.
    # What it was drawn from, where the rule needs that. Such a guess must reach the target:
    # dropping it after seeing it would bias the output.
    drawn_from: Distribution | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Rejection:
    """A round's first wrong guess. The probabilities are the target's, if they were asked for."""

    guess: Guess
    token: int
    guess_probability: float | None = None
    token_probability: float | None = None


@dataclass(frozen=True, slots=True)
class Round:
    """Round 0 is the prefill, which gives the first token; it has no guesses."""

    index: int
    position: int  # How many tokens, the prompt's included, came before this round's.
    tokens: tuple[int, ...]  # The accepted guesses, then the target's own unless the text ended.
    texts: tuple[str, ...]  # For each token, the text that became safe to show.
    guesses: tuple[Guess, ...]  # Without those that lie after the final token.
    accepted: int
    rejection: Rejection | None
    given_up: tuple[float, ...]  # Log-probability lost by each guess kept only by the threshold.
    draft_seconds: float
    verify_seconds: float
    elapsed: float  # From the start of round 0 to the end of this round.
    finish_reason: FinishReason | None
    cached_tokens: int = 0  # In round 0, the prompt's tokens that were in the KV cache.
    logprobs: tuple[Logprobs, ...] = ()  # For each token, if they were asked for.

    @property
    def origins(self) -> tuple[str, ...]:
        """For each token, the source of the guess that it was, or `TARGET`."""
        kept = tuple(guess.source for guess in self.guesses[: self.accepted])
        return kept + (TARGET,) * (len(self.tokens) - self.accepted)
