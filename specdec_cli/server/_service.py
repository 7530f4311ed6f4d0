"""The work behind a request: checking it on one thread, and answering it on the model's."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from specdec_cli._errors import Cancelled
from specdec_cli.config._settings import Request
from specdec_cli.engine._batch import Batch
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._generation import Generation, Step
from specdec_cli.server._bodies import parse_body
from specdec_cli.server._log import Log
from specdec_cli.server._preparation import Prepared, prepare
from specdec_cli.server._queue import Delta, Job, JobQueue
from specdec_cli.server._refusals import refusal_for


class Service:
    def __init__(self, engine: Engine, defaults: Request, queue_size: int, log: Log) -> None:
        self.engine, self.files = engine, engine.files
        self.queue = JobQueue(queue_size, engine.parallel)
        self.started = int(time.time())
        self._defaults, self._log = defaults, log
        self._running: dict[Generation, tuple[Job, Prepared]] = {}
        # Apart from the model's thread, so that a bad request need not wait for a long answer.
        self._checker = ThreadPoolExecutor(1, "checker")

    def submit(self, body: bytes, *, chat: bool) -> Job:
        job = Job(body)
        self.queue.admit(job)
        self._checker.submit(self._check, job, chat)
        return job

    def work(self) -> None:
        """Answer until the queue is closed. New requests join between two forward passes."""
        with closing(Batch(self.engine)) as batch:
            while True:
                if len(batch) < self.engine.parallel and (turn := self.queue.take(wait=not batch)):
                    self._start(batch, *turn)
                elif batch:
                    self._step(batch)
                else:
                    return

    def close(self) -> None:
        self.queue.close()
        self._checker.shutdown(wait=False, cancel_futures=True)

    def _check(self, job: Job, chat: bool) -> None:
        data, job.body = job.body, b""
        if not job.cancel.is_set():
            with self._outliving(job):
                prepared = prepare(parse_body(data), self._defaults, self.files, chat=chat)
                self.queue.line_up(job, prepared)

    def _start(self, batch: Batch, job: Job, prepared: Prepared) -> None:
        with self._outliving(job):
            generation = Generation(
                self.engine,
                prepared.prompt,
                prepared.request,
                prepared.prediction,
                prepared.messages,
            )
            batch.add(generation, job.cancel, reuse=prepared.cache_prompt)
            self._running[generation] = job, prepared

    def _step(self, batch: Batch) -> None:
        try:
            outcomes = batch.step()
        except Exception as error:  # The pass itself failed, so it is every running answer's end.
            batch.close()
            outcomes = [(generation, error) for generation in self._running]
        for generation, outcome in outcomes:
            job, prepared = self._running[generation]
            if isinstance(outcome, Exception) or outcome.round.finish_reason:
                del self._running[generation]
            with self._outliving(job):
                if isinstance(outcome, Exception):
                    raise outcome
                if prepared.stream:
                    texts = "".join(outcome.round.texts)
                    job.post(_delta(outcome) if prepared.chat else Delta(texts))
                if outcome.round.finish_reason:
                    self.queue.end(job, generation)

    @contextmanager
    def _outliving(self, job: Job) -> Iterator[None]:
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


def _delta(step: Step) -> Delta:
    def text(kind: str) -> str:
        return "".join(part.text for parts in step.parts for part in parts if part.kind == kind)

    return Delta(text("content"), text("reasoning"))
