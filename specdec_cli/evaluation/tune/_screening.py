"""Predicts each drafter's speed from one recording of the target, to choose those worth timing."""

from collections.abc import Sequence
from dataclasses import dataclass

from specdec_cli.config._settings import PLAIN, Settings
from specdec_cli.decoding._statistics import Statistics
from specdec_cli.engine._engine import Engine
from specdec_cli.evaluation.bench._statistics import Speedup
from specdec_cli.evaluation.tune._race import Timing, race, speed, speedup
from specdec_cli.evaluation.tune._replay import ReplayedTarget

Setup = dict[str, object]  # The settings that differ from the defaults.
Recording = Sequence[tuple[list[int], list[int]]]  # Prompts, each with the target's answer.


@dataclass(frozen=True)
class Candidate:
    draft: str
    setup: Setup
    tokens_per_second: float  # Predicted, like the next.
    speedup: Speedup | None  # Over plain decoding in the same setup.
    settings: Settings


def record(engine: Engine, prompts: Sequence[list[int]], plain: Settings) -> Recording:
    recording = []
    with engine.files.reporter.task("Recording the target", len(prompts)) as advance:
        for prompt in prompts:
            recording.append((prompt, Statistics.of(engine.generate(prompt, plain)).tokens))
            advance(1)
    return recording


def screen(
    engine: Engine, arms: Sequence[Settings], setup: Setup, recording: Recording
) -> list[Candidate]:
    plain = arms[0].changed(draft=PLAIN)
    replayed_plain = _replayed(engine, plain, recording)
    candidates = []
    for arm in arms:
        if arm.draft in engine.files.heads:
            # A head reads the target's hidden states, which no recording holds.
            gain = speedup(*race(engine, [arm, plain], [prompt for prompt, _ in recording], 1))
        else:
            gain = speedup(_replayed(engine, arm, recording), replayed_plain)
        predicted = speed(replayed_plain) * gain.ratio if gain else 0.0
        candidates.append(Candidate(engine.files.draft_name(arm), setup, predicted, gain, arm))
    return candidates


def _replayed(engine: Engine, arm: Settings, recording: Recording) -> list[Timing]:
    files, timings = engine.files, []
    drafter = files.draft_name(arm) if arm.speculates else "no draft"
    with files.reporter.task(f"Replaying it with {drafter}", len(recording)) as advance:
        for number, (prompt, answer) in enumerate(recording):
            target = ReplayedTarget(prompt + answer, files.tokenizer.size, engine.costs)
            request = arm.changed(max_tokens=len(answer), stop=())
            rounds = engine.generate_on(target, prompt, request, clock=target.clock)
            timings.append(Timing.of(number, Statistics.of(rounds)))
            advance(1)
    return timings
