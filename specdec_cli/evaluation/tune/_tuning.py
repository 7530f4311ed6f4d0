"""Finds the fastest draft and setup for a target: by replay first, then on the wall clock."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from specdec_cli._reporter import Reporter
from specdec_cli.config._settings import LOOKUP, PLAIN, Settings
from specdec_cli.engine._engine import Engine, open_engine
from specdec_cli.engine.loading._defaults import with_model_defaults
from specdec_cli.engine.loading._files import ModelFiles, Sources
from specdec_cli.evaluation.bench._prompts import Prompt
from specdec_cli.evaluation.bench._statistics import Speedup
from specdec_cli.evaluation.tune._race import Timing, race, speed, speedup
from specdec_cli.evaluation.tune._screening import Candidate, Setup, record, screen

# Other kernels change the text, and timings are noisy, so a change of setup must clearly pay.
_CLEAR_GAIN = 1.05
_HOPELESS_THREADS = 1.15
_HOPELESS_DRAFT = 0.85
# The native kernels have no rival here: where they run, nothing else is searched.
_OTHER_ATTENTION = {
    "flash": "padded",
    "padded": "flash",
    "flash-unpacked": "padded-unpacked",
    "padded-unpacked": "flash-unpacked",
}


@dataclass(frozen=True)
class Contest:
    """One candidate's speed over another's, on the wall clock."""

    candidate: Candidate
    against: Candidate
    speedup: Speedup | None

    @property
    def clear(self) -> bool:
        gain = self.speedup
        return gain is not None and gain.verdict == "faster" and gain.ratio > _CLEAR_GAIN


@dataclass(frozen=True)
class Tuning:
    trials: list[Candidate]  # Fastest first.
    thread_seconds: dict[int, float]  # One small batch, by thread count.
    winner: Candidate
    speedup: Speedup | None  # Of the winner over plain decoding in the default setup.
    lead: Contest | None  # The best drafter against the next, in the default setup.
    other_setup: Contest | None = None  # The most promising one against the default.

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
    drafts = list(dict.fromkeys([*drafts, modelless]))
    files = ModelFiles(settings, [settings.changed(draft=draft) for draft in drafts], reporter)
    plain = with_model_defaults(settings.changed(draft=PLAIN), files)
    encoded = [files.encode(prompt.messages, prompt.request(plain)) for prompt in prompts]
    files.check_fits(longest := max(map(len, encoded)))
    room = longest + settings.max_tokens

    with open_engine(files, room, isolated=True) as engine:
        recording = record(engine, encoded, plain)
        arms = [plain.changed(draft=draft) for draft in drafts]
        trials = _fastest_first(screen(engine, arms, {}, recording))
        finalists = trials[:2]
        plain_timings, *timings = race(
            engine, [plain, *(each.settings for each in finalists)], encoded, runs
        )
        thread_seconds = _time_threads(engine, settings, encoded[-1])
        setups = list(_setups(engine, settings, thread_seconds))
    (winner, best), *others = sorted(
        zip(finalists, timings, strict=True), key=lambda timed: -speed(timed[1])
    )
    lead = next((Contest(winner, other, speedup(best, theirs)) for other, theirs in others), None)

    floor = _HOPELESS_DRAFT * trials[0].tokens_per_second
    to_beat = _CLEAR_GAIN * trials[0].tokens_per_second
    promising = [trial.settings for trial in trials if trial.tokens_per_second >= floor]
    for setup in setups:
        arms = [arm.changed(**setup) for arm in promising]
        with _engine(arms, room, reporter) as engine:
            if setup.get("kernels") in (None, engine.models.kernels):
                trials = _fastest_first([*trials, *screen(engine, arms, setup, recording)])
    tuning = Tuning(trials, thread_seconds, winner, speedup(best, plain_timings), lead)
    if (rival := trials[0]).tokens_per_second <= to_beat:
        return tuning

    def alone(candidate: Candidate) -> list[Timing]:
        with _engine([candidate.settings], room, reporter) as engine:
            return race(engine, [candidate.settings], encoded, runs)[0]

    # Two setups may not fit into memory together, so they cannot take turns. The rival must beat
    # the default both before and after its own run, or a quiet minute could pass for a gain.
    contest = Contest(rival, winner, speedup(theirs := alone(rival), best))
    if contest.clear:
        contest = Contest(rival, winner, speedup(theirs, max(best, alone(winner), key=speed)))
    gain = speedup(theirs, plain_timings)
    if contest.clear and gain and gain.verdict == "faster":
        tuning = replace(tuning, winner=rival, speedup=gain)
    return replace(tuning, other_setup=contest)


def _fastest_first(trials: Sequence[Candidate]) -> list[Candidate]:
    return sorted(trials, key=lambda trial: -trial.tokens_per_second)


def _engine(
    arms: Sequence[Settings], room: int, reporter: Reporter
) -> AbstractContextManager[Engine]:
    return open_engine(ModelFiles(arms[0], arms, reporter), room, isolated=True)


def _time_threads(engine: Engine, settings: Settings, prompt: list[int]) -> dict[int, float]:
    """The seconds of a small batch by thread count, so that only promising ones are calibrated."""
    most = engine.files.threads
    counts = {most} if settings.threads else {most, most * 3 // 4, most // 2, most // 4} - {0}
    model = engine.target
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
) -> Iterator[Setup]:
    """The setups worth trying, each of which differs from the default in one way."""
    for threads, seconds in thread_seconds.items():
        if threads != engine.files.threads and seconds < _HOPELESS_THREADS * min(
            thread_seconds.values()
        ):
            yield {"threads": threads}
    if engine.files.draft_placement.devices and engine.files.drafts:
        yield {"draft_gpu_layers": 0}
    if settings.kernels == "auto" and (other := _OTHER_ATTENTION.get(engine.models.kernels)):
        yield {"kernels": other}
