"""Finds the fastest draft and setup for a target: by replay first, then on the wall clock."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import product

from specdec_cli._reporter import Reporter
from specdec_cli.bench._prompts import Prompt
from specdec_cli.bench._statistics import Pair, Speedup, paired_speedup
from specdec_cli.config._settings import LOOKUP, PLAIN, Settings
from specdec_cli.decoding._tally import Tally
from specdec_cli.engine._files import ModelFiles, Sources
from specdec_cli.engine._session import Session, open_session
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
    files = ModelFiles(settings, arms, reporter)
    encoded = [files.encode(prompt.messages, settings) for prompt in prompts]
    with _session(files, encoded, settings) as session:
        with reporter.task("Recording the target", len(encoded)) as advance:
            answers = []
            for prompt in encoded:
                answers.append(
                    Tally.of(session.generate(prompt, settings.changed(draft=PLAIN))).tokens
                )
                advance(1)
        recording = list(zip(encoded, answers, strict=True))
        trials = _replay(session, arms, {}, recording, reporter)
        thread_seconds = _time_threads(session, settings, encoded[-1])
        setups = list(_setups(session, settings, thread_seconds))
    winner = max(trials, key=lambda trial: trial.tokens_per_second)
    to_beat = _CLEAR_GAIN * winner.tokens_per_second
    floor = _HOPELESS_DRAFT * winner.tokens_per_second
    promising = [trial.settings for trial in trials if trial.tokens_per_second >= floor]
    for setup in setups:
        arms = [arm.changed(**setup) for arm in promising]
        with _session(ModelFiles(arms[0], arms, reporter), encoded, settings) as session:
            if setup.get("kernels") in (None, session.models.kernels):
                trials += _replay(session, arms, setup, recording, reporter)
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


def _session(
    files: ModelFiles, prompts: Sequence[list[int]], settings: Settings
) -> AbstractContextManager[Session]:
    files.check_fits(longest := max(map(len, prompts)))
    return open_session(files, longest + settings.max_tokens, isolated=True)


def _speed(pairs: Sequence[Pair]) -> float:
    seconds = sum(pair.seconds for pair in pairs)
    return seconds and sum(pair.tokens for pair in pairs) / seconds


def _replay(
    session: Session,
    arms: Sequence[Settings],
    setup: dict[str, object],
    recording: Sequence[tuple[list[int], list[int]]],
    reporter: Reporter,
) -> list[Candidate]:
    trials = []
    costs, vocabulary = session.models.target.calibration.costs, session.files.tokenizer.size
    with reporter.task("Replaying it against each draft", len(arms) * len(recording)) as advance:
        for arm in arms:
            tokens, seconds = 0, 0.0
            for prompt, answer in recording:
                target = ReplayedTarget(prompt + answer, vocabulary, costs)
                request = arm.changed(max_tokens=len(answer), stop=())
                tally = Tally.of(session.generate_on(target, prompt, request, clock=target.clock))
                tokens, seconds = tokens + tally.decoded_tokens, seconds + tally.decode_seconds
                advance(1)
            trials.append(
                Candidate(session.files.draft_name(arm), setup, seconds and tokens / seconds, arm)
            )
    return trials


def _time_threads(session: Session, settings: Settings, prompt: list[int]) -> dict[int, float]:
    """A quick look, so that only promising thread counts are calibrated."""
    most = session.files.threads
    counts = {most} if settings.threads else {most, most * 3 // 4, most // 2, most // 4} - {0}
    model = session.target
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
    session: Session, settings: Settings, thread_seconds: dict[int, float]
) -> Iterator[dict[str, object]]:
    """Each differs from the default in one way."""
    for threads, seconds in thread_seconds.items():
        if threads != session.files.threads and seconds < _HOPELESS_THREADS * min(
            thread_seconds.values()
        ):
            yield {"threads": threads}
    if session.files.draft_placement.devices and session.files.drafts:
        yield {"draft_gpu_layers": 0}
    if settings.kernels == "auto" and (other := _OTHER_ATTENTION.get(session.models.kernels)):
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
    with (
        _session(ModelFiles(arms[0], arms, reporter), prompts, arms[0]) as session,
        reporter.task("Confirming on the wall clock", len(prompts) * runs) as advance,
    ):
        for (number, prompt), _ in product(enumerate(prompts), range(runs)):
            turn = -1 if len(pairs) % 2 else 1  # Neither arm always goes first.
            tallies = [Tally.of(session.generate(prompt, arm)) for arm in arms[::turn]][::turn]
            ours, plain = tallies[0], tallies[-1]
            amounts = (ours.decoded_tokens, ours.decode_seconds)
            pairs.append(Pair(number, *amounts, plain.decoded_tokens, plain.decode_seconds))
            advance(1)
    return pairs
