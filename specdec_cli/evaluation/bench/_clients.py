"""`bench --parallel`: several clients share a prompt set, and the wall clock times them all."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from specdec_cli._reporter import Advance, Reporter
from specdec_cli.engine._batch import Batch
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._generation import Generation
from specdec_cli.evaluation.bench._arms import Arm
from specdec_cli.evaluation.bench._report import Comparison, ParallelResult, ParallelRun
from specdec_cli.evaluation.bench._statistics import Pair
from specdec_cli.evaluation.bench._testbed import Testbed

Tokens = list[int]


class _Answer(NamedTuple):
    tokens: Tokens
    first_token_seconds: float  # From the request, so with the time in the queue.


class _Run(NamedTuple):
    answers: list[_Answer]  # In the order of the prompts.
    wall_seconds: float

    @property
    def tokens(self) -> int:
        return sum(len(answer.tokens) for answer in self.answers)


@dataclass
class _Way:
    """One way to serve the clients."""

    arm: Arm
    engine: Engine | None  # None for a server.
    runs: list[_Run] = field(default_factory=list)


class Clients:
    """Each client sends the next prompt as soon as it has an answer."""

    def __init__(self, testbed: Testbed, arms: Sequence[Arm], count: int) -> None:
        self.count, self.finished_runs = count, 0
        self.engine = testbed.serving_engine(count)
        engines = [testbed.serving_engine(1)] if self.engine.parallel > 1 else []
        self._ways = [
            _Way(arm, engine)
            for arm in arms
            for engine in ([None] if arm.server else [*engines, self.engine])
        ]

    def measure(self, prompts: Sequence[Tokens], runs: int, reporter: Reporter) -> None:
        """The ways take turns to go first. A run counts once all have finished it."""
        total = runs * len(self._ways) * len(prompts)
        with reporter.task(f"Measuring {self.count} clients", total) as advance:
            for run in range(runs):
                first = run % len(self._ways)
                order = [*self._ways[first:], *self._ways[:first]]
                timed = [self._timed(way, prompts, advance) for way in order]
                for way, result in zip(order, timed, strict=True):
                    way.runs.append(result)
                self.finished_runs += 1

    def results(self, alone: Mapping[str, Sequence[Tokens]]) -> list[ParallelResult]:
        """`alone` holds each arm's answers to the same prompts, with nothing beside them."""
        return [self._result(way, alone[way.arm.name]) for way in self._ways if way.runs]

    def _timed(self, way: _Way, prompts: Sequence[Tokens], advance: Advance) -> _Run:
        if way.engine:
            way.engine.clear()  # What it learned from these prompts must not help it again.
        began = time.perf_counter()
        ask = self._ask_engine if way.engine else self._ask_server
        return _Run(ask(way, prompts, advance), time.perf_counter() - began)

    def _ask_engine(self, way: _Way, prompts: Sequence[Tokens], advance: Advance) -> list[_Answer]:
        assert way.engine
        generations = [Generation(way.engine, prompt, way.arm.settings) for prompt in prompts]
        unsent = deque(generations)
        sent: dict[Generation, float] = {}
        waits: dict[Generation, float] = {}
        with closing(Batch(way.engine)) as batch:
            while unsent or batch:
                while unsent and len(batch) < self.count:
                    sent[unsent[0]] = time.perf_counter()
                    batch.add(unsent.popleft(), reuse=False)
                for generation, outcome in batch.step():
                    if isinstance(outcome, Exception):
                        raise outcome
                    waits.setdefault(generation, time.perf_counter() - sent[generation])
                    advance(bool(outcome.round.finish_reason))
        return [_Answer(each.stats.tokens, waits[each]) for each in generations]

    def _ask_server(self, way: _Way, prompts: Sequence[Tokens], advance: Advance) -> list[_Answer]:
        def ask(prompt: Tokens) -> _Answer:
            assert way.arm.server
            began = time.perf_counter()
            stats = way.arm.server.complete(prompt, way.arm.settings)
            advance(1)
            return _Answer(stats.tokens, max(time.perf_counter() - began - stats.decode_seconds, 0))

        clients = ThreadPoolExecutor(self.count)
        try:
            return list(clients.map(ask, prompts))
        finally:  # Ctrl-C must not wait for the answers.
            clients.shutdown(wait=False, cancel_futures=True)

    def _result(self, way: _Way, alone: Sequence[Tokens]) -> ParallelResult:
        answers = [answer for run in way.runs for answer in run.answers]
        identical = sum(
            answer.tokens == own
            for run in way.runs
            for answer, own in zip(run.answers, alone, strict=True)
        )
        # The same arm, one at a time. For a server, that of our first arm.
        reference = next(each for each in self._ways if way.arm.server or each.arm is way.arm)
        servers = [] if way.arm.server else [each for each in self._ways if each.arm.server]
        return ParallelResult(
            **vars(_compare(way, reference)),
            arm=way.arm.name,
            clients=self.count,
            at_once=way.engine.parallel if way.engine else None,
            tokens_per_second=sum(run.tokens for run in way.runs)
            / sum(run.wall_seconds for run in way.runs),
            first_token_seconds=median(answer.first_token_seconds for answer in answers),
            answers=len(answers),
            identical_answers=identical,
            identical=identical == len(answers),
            versus={server.arm.name: _compare(way, server) for server in servers},
            runs=[ParallelRun(run.tokens, run.wall_seconds) for run in way.runs],
        )


def _compare(way: _Way, reference: _Way) -> Comparison:
    if way is reference:
        return Comparison(1.0, 1.0, 1.0, "same")
    return Comparison.of(
        [
            Pair("the set", ours.tokens, ours.wall_seconds, theirs.tokens, theirs.wall_seconds)
            for ours, theirs in zip(way.runs, reference.runs, strict=True)
        ]
    )
