"""The answers to the records of a prompt set: several are written at once, and given in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from queue import Queue
from typing import Any

from specdec_cli._errors import CheckFailed, SpecdecError
from specdec_cli.chat._messages import with_answer
from specdec_cli.commands._answering import failure_of
from specdec_cli.commands.generate._job import Job
from specdec_cli.config._prompt_set import Entry
from specdec_cli.config._settings import Request
from specdec_cli.decoding._records import Round
from specdec_cli.display._console import error_fields
from specdec_cli.display.answer._result import result_fields
from specdec_cli.engine._batch import Batch
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._generation import Generation, Step
from specdec_cli.engine.assembly._constraints import check_constraint

# Finished lines wait for those before them. Past this many for each place in the batch, no new
# record starts, which bounds the memory and what an interruption loses.
_HELD_FOR_EACH_PLACE = 16

Line = dict[str, Any]


class _Record:
    """One entry and its line, which grows by a turn at a time."""

    def __init__(
        self, entry: Entry, job: Job, engine: Engine, request_for: Callable[[Entry], Request]
    ) -> None:
        self.entry, self._job, self._engine = entry, job, engine
        self.line: Line = {"index": entry.index} | ({} if entry.id is None else {"id": entry.id})
        self.untraced: list[Round] = []
        self.generation: Generation | None = None
        self._turns = self._answer(request_for)

    def advance(self, failure: Exception | None = None) -> None:
        """Go to the next turn's generation, or None. What came before a failure stays."""
        try:
            self.generation = self._turns.throw(failure) if failure else next(self._turns, None)
        except SpecdecError as error:
            self.line |= error_fields(str(error), error.exit_code)
            self.generation = None

    def _answer(self, request_for: Callable[[Entry], Request]) -> Generator[Generation, None, None]:
        entry, job = self.entry, self._job
        if entry.error:
            raise entry.error
        assert entry.question
        check_constraint(request := request_for(entry))
        messages, prediction = entry.question.messages, job.prediction or entry.question.prediction
        for follow_up in [None, *entry.later_turns]:
            if follow_up is not None:
                messages = [*messages, {"role": "user", "content": follow_up}]
            prompt = self._engine.files.encode(messages, request)
            yield (generation := Generation(self._engine, prompt, request, prediction, messages))
            fields = result_fields(generation, explain=job.explain)
            if follow_up is None:
                self.line |= fields
            else:
                self.line.setdefault("follow_ups", []).append(fields)
            if failure := failure_of(generation, strict=job.strict):
                raise CheckFailed(failure)
            messages = with_answer(messages, generation.answer.message())


def answers_in_order(
    job: Job, engine: Engine, entries: Iterator[Entry], request_for: Callable[[Entry], Request]
) -> Generator[tuple[Entry, Line], None, None]:
    """Yield each line as soon as it and all before it are finished."""
    arrivals = _Arrivals(entries, engine.parallel)
    unfinished: deque[_Record] = deque()  # In their order, with those that are held back.
    running: dict[Generation, _Record] = {}

    def advance(record: _Record, failure: Exception | None = None) -> None:
        record.advance(failure)
        if record.generation:
            running[record.generation] = record
            batch.add(record.generation)

    with closing(Batch(engine)) as batch:
        while unfinished or not arrivals.ended:
            most_held = _HELD_FOR_EACH_PLACE * engine.parallel
            has_room = len(running) < engine.parallel and len(unfinished) < most_held
            if has_room and (entry := arrivals.take(wait=not unfinished)):
                unfinished.append(_Record(entry, job, engine, request_for))
                advance(unfinished[-1])
            elif running:
                for generation, outcome in batch.step():
                    if not isinstance(outcome, Step):
                        advance(running.pop(generation), outcome)
                        continue
                    if job.trace:
                        running[generation].untraced.append(generation.rounds[-1])
                    if outcome.round.finish_reason:
                        advance(running.pop(generation))
            while unfinished:
                first = unfinished[0]
                while job.trace and first.untraced:  # A record's rounds stay together.
                    label = engine.files.tokenizer.label
                    job.trace.write(first.untraced.pop(0), label, index=first.entry.index)
                if first.generation:
                    break
                yield unfinished.popleft().entry, first.line


class _Arrivals:
    """Reads entries in a thread, so that a slow pipe never holds up the running answers."""

    def __init__(self, entries: Iterator[Entry], ahead: int) -> None:
        self.ended = False
        self._queue: Queue[Entry | Exception | None] = Queue(ahead)
        threading.Thread(target=self._read, args=(entries,), daemon=True).start()

    def take(self, *, wait: bool) -> Entry | None:
        if self.ended or (self._queue.empty() and not wait):
            return None
        if isinstance(arrived := self._queue.get(), Exception):
            raise arrived
        self.ended = arrived is None
        return arrived

    def _read(self, entries: Iterator[Entry]) -> None:
        try:
            for entry in entries:
                self._queue.put(entry)
            self._queue.put(None)
        except Exception as error:
            self._queue.put(error)
