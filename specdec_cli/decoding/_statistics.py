"""The statistics of one generation, added up from its rounds."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from specdec_cli.decoding._logprobs import Logprobs
from specdec_cli.decoding._records import FinishReason, Round


@dataclass
class Counts:
    drafted: int = 0
    accepted: int = 0

    @property
    def rejected(self) -> int:
        return self.drafted - self.accepted

    @property
    def rate(self) -> float | None:
        return self.accepted / self.drafted if self.drafted else None


@dataclass
class Statistics:
    tokens: list[int] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    logprobs: list[Logprobs] = field(default_factory=list)
    finish_reason: FinishReason | None = None
    rounds: int = 0  # After the first token.
    total: Counts = field(default_factory=Counts)
    by_source: defaultdict[str, Counts] = field(default_factory=lambda: defaultdict(Counts))
    # Keyed by the place in the draft, from 1.
    by_position: defaultdict[int, Counts] = field(default_factory=lambda: defaultdict(Counts))
    kept_by_threshold: int = 0
    logprob_given_up: float = 0.0
    cached_tokens: int = 0
    prefill_seconds: float = 0.0
    decode_seconds: float = 0.0
    draft_seconds: float = 0.0  # Like verify_seconds, a part of decode_seconds.
    verify_seconds: float = 0.0

    @classmethod
    def of(cls, rounds: Iterable[Round]) -> "Statistics":
        stats = cls()
        for finished in rounds:
            stats.add(finished)
        return stats

    def add(self, finished: Round) -> None:
        self.tokens += finished.tokens
        self.pieces += finished.texts
        self.logprobs += finished.logprobs
        self.finish_reason = finished.finish_reason
        if finished.index == 0:
            self.prefill_seconds, self.cached_tokens = finished.elapsed, finished.cached_tokens
            return
        self.rounds += 1
        self.decode_seconds = finished.elapsed - self.prefill_seconds
        self.draft_seconds += finished.draft_seconds
        self.verify_seconds += finished.verify_seconds
        self.kept_by_threshold += len(finished.given_up)
        self.logprob_given_up += sum(finished.given_up)
        for place, guess in enumerate(finished.guesses, start=1):
            for counts in (self.total, self.by_source[guess.source], self.by_position[place]):
                counts.drafted += 1
                counts.accepted += place <= finished.accepted

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def decoded_tokens(self) -> int:
        """The tokens after the first, which are those that `decode_seconds` covers."""
        return max(len(self.tokens) - 1, 0)

    @property
    def tokens_per_second(self) -> float:
        return self.decoded_tokens / self.decode_seconds if self.decode_seconds else 0.0

    @property
    def tokens_per_round(self) -> float:
        return self.decoded_tokens / self.rounds if self.rounds else 0.0
