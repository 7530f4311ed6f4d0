"""Times a few candidates against each other on the wall clock."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from specdec_cli.config._settings import Settings
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.engine._engine import Engine
from specdec_cli.evaluation.bench._statistics import Pair, Speedup, paired_speedup


class Timing(NamedTuple):
    prompt: int
    tokens: int
    seconds: float

    @classmethod
    def of(cls, prompt: int, stats: Statistics) -> "Timing":
        return cls(prompt, stats.decoded_tokens, stats.decode_seconds)


def race(
    engine: Engine, arms: Sequence[Settings], prompts: Sequence[list[int]], runs: int
) -> list[list[Timing]]:
    """Each arm's timings. The arms take turns to go first."""
    timings: list[list[Timing]] = [[] for _ in arms]
    total = len(prompts) * runs * len(arms)
    with engine.files.reporter.task("Timing on the wall clock", total) as advance:
        for turn, ((number, prompt), _) in enumerate(product(enumerate(prompts), range(runs))):
            for place in range(len(arms)):
                index = (turn + place) % len(arms)
                stats = Statistics.of(engine.generate(prompt, arms[index]))
                timings[index].append(Timing.of(number, stats))
                advance(1)
    return timings


def speed(timings: Sequence[Timing]) -> float:
    seconds = sum(timing.seconds for timing in timings)
    return seconds and sum(timing.tokens for timing in timings) / seconds


def speedup(timings: Sequence[Timing], reference: Sequence[Timing]) -> Speedup | None:
    pairs = zip(timings, reference, strict=True)
    return paired_speedup([Pair(*ours, theirs.tokens, theirs.seconds) for ours, theirs in pairs])
