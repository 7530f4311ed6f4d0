"""The work behind a request: checking it on one thread, and answering it on the model's."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from specdec_cli import __version__
from specdec_cli._errors import Cancelled
from specdec_cli.config._settings import Request
from specdec_cli.engine._batch import Batch
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._generation import Generation, Step
from specdec_cli.engine.assembly._strategy import seed_of
from specdec_cli.server._answers import Answer
from specdec_cli.server._bodies import parse_body
from specdec_cli.server._log import Log
from specdec_cli.server._preparation import Prepared, check, prepare
from specdec_cli.server._queue import Job, JobQueue
from specdec_cli.server._refusals import refusal_for
from specdec_cli.server.apis._writer import TokenCounter, Writer


@dataclass
class _Running:
    job: Job
    prepared: Prepared
    answers: list[Answer] = field(default_factory=list)


class Service:
    def __init__(self, engine: Engine, defaults: Request, queue_size: int, log: Log) -> None:
        self.engine, self.files = engine, engine.files
        self.queue = JobQueue(queue_size, engine.parallel)
        self.started = int(time.time())
        self.fingerprint = f"specdec-{__version__}-{engine.models.kernels}"
        self._defaults, self._log = defaults, log
        self._running: dict[Generation, tuple[_Running, Answer]] = {}
        # Apart from the model's thread, so that a bad request need not wait for a long answer.
        self._checker = ThreadPoolExecutor(1, "checker")

    def submit(self, api: type[Writer], body: bytes) -> Job:
        job = Job(body)
        self.queue.admit(job)
        self._checker.submit(self._check, job, api)
        return job

    def work(self) -> None:
        """Answer until the queue is closed. New requests join between two forward passes."""
        with closing(Batch(self.engine)) as batch:
            while True:
                if len(batch) < self.engine.parallel and (turn := self.queue.take(wait=not batch)):
                    self._start(batch, _Running(*turn))
                elif batch:
                    self._step(batch)
                else:
                    return

    def close(self) -> None:
        self.queue.close()
        self._checker.shutdown(wait=False, cancel_futures=True)

    def _check(self, job: Job, api: type[Writer]) -> None:
        data, job.body = job.body, b""
        if job.ended:
            return
        with self._failing_alone(job):
            prepared = prepare(api.REQUEST.checked(parse_body(data)), self._defaults, self.files)
            if issubclass(api, TokenCounter):
                job.post(prepared)
                self.queue.end(job, [])
            else:
                check(prepared, self.files)
                self.queue.line_up(job, prepared)

    def _start(self, batch: Batch, running: _Running) -> None:
        prepared, body = running.prepared, running.prepared.body
        with self._failing_alone(running.job):
            seed = seed_of(prepared.request)
            for index, cancel in enumerate(running.job.cancels):
                request = prepared.request.changed(seed=(seed + index) % 2**64)
                generation = Generation(
                    self.engine, prepared.prompt, request, body.prediction, prepared.messages or ()
                )
                batch.add(generation, cancel, reuse=body.cache_prompt or index > 0)
                running.answers.append(Answer(index, generation, prepared))
                self._running[generation] = running, running.answers[-1]

    def _step(self, batch: Batch) -> None:
        try:
            outcomes = batch.step()
        except Exception as error:  # The pass itself failed, so it is every running answer's end.
            batch.close()
            outcomes = [(generation, error) for generation in self._running]
        for generation, outcome in outcomes:
            running, answer = self._running[generation]
            if isinstance(outcome, Exception) or outcome.round.finish_reason:
                del self._running[generation]
            with self._failing_alone(running.job):
                self._take(running, answer, outcome)

    def _take(self, running: _Running, answer: Answer, outcome: Step | Exception) -> None:
        job = running.job
        if job.ended:
            return
        if isinstance(outcome, Exception):
            if not (answer.cut_off and isinstance(outcome, Cancelled)):
                raise outcome
        elif not answer.cut_off:
            delta = answer.add(outcome)
            if running.prepared.body.stream:
                job.post(delta)
            if answer.cut_off:
                job.cancels[answer.index].set()
        if not any(each.generation in self._running for each in running.answers):
            self.queue.end(job, running.answers)

    @contextmanager
    def _failing_alone(self, job: Job) -> Iterator[None]:
        """An error inside the block ends this job, and the server goes on."""
        try:
            yield
        except Cancelled:
            pass  # Whoever cancelled it has ended it.
        except Exception as error:
            refusal = refusal_for(error)
            if refusal.code == "bug":
                self._log.bug(error)
            elif refusal.status == 500:
                self._log.line(f"error: {refusal}")  # The machine's fault: it quotes no request.
            self.queue.end(job, refusal)
