"""Finds the fastest draft and setup for a target: by replay first, then on the wall clock."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from specdec_cli._reporter import Reporter
from specdec_cli.bench._prompts import Prompt
from specdec_cli.bench._statistics import Pair, Speedup, paired_speedup
from specdec_cli.config._settings import LOOKUP, PLAIN, Settings
from specdec_cli.decoding._ending import Ending
from specdec_cli.decoding._loop import decode
from specdec_cli.decoding._tally import Tally
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._files import Sources
from specdec_cli.engine._strategy import policy_for, rule_for
from specdec_cli.tuning._replay import ReplayedTarget

# Other kernels change the text, and timings are noisy, so a change of setup must clearly pay.
_CLEAR_GAIN = 1.05
_HOPELESS_THREADS = 1.15
_HOPELESS_DRAFT = 0.85
_OTHER_ATTENTION = {
    "flash": "padded",
    "padded": "flash",
    "flash-unpacked": "padded-unpacked",
    "padded-unpacked": "flash-unpacked",
}


@dataclass(frozen=True)
class Candidate:
    draft: str
    setup: dict[str, object]  # The settings that differ from the defaults.
    tokens_per_second: float  # Predicted by replay.
    settings: Settings


@dataclass(frozen=True)
class Tuning:
    trials: list[Candidate]  # Fastest first.
    thread_seconds: dict[int, float]  # One small batch, by thread count.
    winner: Candidate
    speedup: (
        Speedup | None
    )  # Of the winner over plain decoding in the default setup, on the wall clock.

    @property
    def helps(self) -> bool:
        return self.speedup is not None and self.speedup.ratio > 1


def tune(
    settings: Settings,
    drafts: Sequence[Sources],
    prompts: Sequence[Prompt],
    runs: int,
    reporter: Reporter,
) -> Tuning:
    modelless = (LOOKUP,) if settings.lookup else (PLAIN,)
    arms = [settings.changed(draft=draft) for draft in dict.fromkeys([*drafts, modelless])]
    with Engine(arms, reporter) as engine:
        encoded = [engine.encode(prompt.messages, settings) for prompt in prompts]
        engine.load(max(map(len, encoded)))
        with reporter.task("Recording the target", len(encoded)) as advance:
            answers = []
            for prompt in encoded:
                answers.append(Tally.of(engine.run(prompt, settings.changed(draft=PLAIN))).tokens)
                advance(1)
        recording = list(zip(encoded, answers, strict=True))
        trials = _replay(engine, arms, {}, recording, reporter)
        thread_seconds = _time_threads(engine, settings, encoded[-1])
        setups = list(_setups(engine, settings, thread_seconds))
    winner = max(trials, key=lambda trial: trial.tokens_per_second)
    to_beat = _CLEAR_GAIN * winner.tokens_per_second
    floor = _HOPELESS_DRAFT * winner.tokens_per_second
    promising = [trial.settings for trial in trials if trial.tokens_per_second >= floor]
    for setup in setups:
        arms = [arm.changed(**setup) for arm in promising]
        with Engine(arms, reporter) as engine:
            engine.load(max(map(len, encoded)))
            if setup.get("kernels") in (None, engine.describe()["kernels"]):
                trials += _replay(engine, arms, setup, recording, reporter)
    trials.sort(key=lambda trial: -trial.tokens_per_second)
    pairs = _confirm(winner, encoded, runs, reporter)
    if trials[0].tokens_per_second > to_beat:
        # Two setups may not fit into memory together, so this one runs afterwards.
        rival = _confirm(trials[0], encoded, runs, reporter, with_plain=False)
        if _speed(rival) > _CLEAR_GAIN * _speed(pairs):
            winner = trials[0]
            pairs = [
                pair._replace(tokens=new.tokens, seconds=new.seconds)
                for pair, new in zip(pairs, rival, strict=True)
            ]
    return Tuning(trials, thread_seconds, winner, paired_speedup(pairs))


def _speed(pairs: Sequence[Pair]) -> float:
    seconds = sum(pair.seconds for pair in pairs)
    return seconds and sum(pair.tokens for pair in pairs) / seconds


def _replay(
    engine: Engine,
    arms: Sequence[Settings],
    setup: dict[str, object],
    recording: Sequence[tuple[list[int], list[int]]],
    reporter: Reporter,
) -> list[Candidate]:
    trials = []
    ends, piece = engine.tokenizer.ends, engine.tokenizer.piece
    with reporter.task("Replaying it against each draft", len(arms) * len(recording)) as advance:
        for arm in arms:
            costs = engine.target(arm).calibration.costs
            tokens, seconds = 0, 0.0
            for prompt, answer in recording:
                target = ReplayedTarget(prompt + answer, engine.tokenizer.size, costs)
                rule = rule_for(arm, ends)
                draft = engine.draft_model(arm, rule) if arm.uses_draft_model else None
                policy = policy_for(arm, draft, costs, ends)
                ending = Ending(piece, ends, (), len(answer), len(answer))
                tally = Tally.of(decode(target, prompt, policy, rule, ending, target.clock))
                tokens, seconds = tokens + tally.decoded_tokens, seconds + tally.decode_seconds
                advance(1)
            trials.append(
                Candidate(engine.draft_name(arm), setup, seconds and tokens / seconds, arm)
            )
    return trials


def _time_threads(engine: Engine, settings: Settings, prompt: list[int]) -> dict[int, float]:
    """A quick look, so that only promising thread counts are calibrated."""
    most = engine.threads
    counts = {most} if settings.threads else {most, most * 3 // 4, most // 2, most // 4} - {0}
    model = engine.target(settings).model
    best = dict.fromkeys(sorted(counts, reverse=True), float("inf"))
    for threads in [*best] * 3:
        model.start(prompt)
        model.context.use_threads(threads)
        began = time.perf_counter()
        next(model.score([*prompt, prompt[-1]], prompt[-1:], 2))
        best[threads] = min(best[threads], time.perf_counter() - began)
    model.context.use_threads(most)
    return best


def _setups(
    engine: Engine, settings: Settings, thread_seconds: dict[int, float]
) -> Iterator[dict[str, object]]:
    """Each differs from the default in one way."""
    for threads, seconds in thread_seconds.items():
        if threads != engine.threads and seconds < _HOPELESS_THREADS * min(thread_seconds.values()):
            yield {"threads": threads}
    if engine.draft_placement.devices and engine.draft_files:
        yield {"draft_gpu_layers": 0}
    if settings.kernels == "auto" and (other := _OTHER_ATTENTION.get(engine.describe()["kernels"])):
        yield {"kernels": other}


def _confirm(
    trial: Candidate,
    prompts: Sequence[list[int]],
    runs: int,
    reporter: Reporter,
    *,
    with_plain: bool = True,
) -> list[Pair]:
    arms = [trial.settings, *([trial.settings.changed(draft=PLAIN)] if with_plain else [])]
    pairs: list[Pair] = []
    with Engine(arms, reporter) as engine:
        engine.load(max(map(len, prompts)))
        with reporter.task("Confirming on the wall clock", len(prompts) * runs) as advance:
            for (number, prompt), _ in product(enumerate(prompts), range(runs)):
                turn = -1 if len(pairs) % 2 else 1  # Neither arm always goes first.
                tallies = [Tally.of(engine.run(prompt, arm)) for arm in arms[::turn]][::turn]
                ours, plain = tallies[0], tallies[-1]
                amounts = (ours.decoded_tokens, ours.decode_seconds)
                pairs.append(Pair(number, *amounts, plain.decoded_tokens, plain.decode_seconds))
                advance(1)
    return pairs
