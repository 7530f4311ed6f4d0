"""Writes answers: one forward pass at a time, shared by all the requests that are running."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from threading import Event

from specdec_cli._errors import Cancelled
from specdec_cli.backend import _library
from specdec_cli.config._settings import Request
from specdec_cli.decoding._pausing import Pausing, together
from specdec_cli.decoding._protocols import Model
from specdec_cli.decoding._records import Round
from specdec_cli.decoding._sampling import Logits
from specdec_cli.engine._scheduler import Pieces, Scheduler
from specdec_cli.engine._submission import Submission
from specdec_cli.engine.assembly._proposers import Proposers
from specdec_cli.engine.assembly._strategy import sequence_for
from specdec_cli.engine.cache._contexts import USUAL_ANSWER, Contexts
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.engine.loading._models import Loaded, Models

Outcome = tuple[Submission, Round | Exception]
AUTO_PARALLEL = 8  # Past about so many rows, each costs as much as it would in another pass.


class Engine:
    """Each answer has the tokens that a fresh process would give it alone.

    The context starts with `room` for that many tokens, and grows. An `isolated` engine is for
    measuring: a request inherits nothing but the prefill of the very same prompt, with its time.
    """

    def __init__(
        self,
        models: Models,
        room: int = 0,
        *,
        parallel: int = 1,
        isolated: bool = False,
        target: Loaded | None = None,
    ) -> None:
        self.models, self.files = models, models.files
        self._isolated = isolated
        self._contexts = contexts = Contexts(models, room, parallel, isolated, target)
        self.close, self.costs, self.batching = contexts.close, contexts.costs, contexts.batching
        self.parallel = len(contexts.target.models)
        self.target, self.heads = contexts.target.models[0], contexts.heads
        self.drafts = {name: slots.models[0] for name, slots in contexts.drafts.items()}
        self._proposers = Proposers(models, self.costs, contexts.heads, contexts.disk)
        self._scheduler = Scheduler(self.target.runner, contexts.most_cells)
        self._outcomes: list[Outcome] = []
        self._clock: Callable[[], float] = time.perf_counter

    def submit(self, submission: Submission) -> None:
        self._scheduler.waiting.append(submission)

    def step(self) -> list[Outcome]:
        """Make one forward pass. A request leaves with its last round, or with an exception."""
        try:
            self._admit()
            self._run(*self._scheduler.pick())
        except BaseException:
            self._outcomes.clear()
            if _library.safe_to_free():  # It may have struck between a call and its bookkeeping.
                self.clear()
            raise
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def withdraw(self, submission: Submission) -> None:
        """Stop a request wherever it stands. What it has computed stays cached."""
        if self._scheduler.remove(submission):
            submission.progress.close()
            self._contexts.release(submission)

    def run(self, submission: Submission) -> Generator[Round, None, None]:
        """The rounds of a request that has the engine to itself. It is safe to stop asking."""
        self.submit(submission)
        try:
            while True:
                for _, outcome in self.step():
                    if isinstance(outcome, Exception):
                        raise outcome
                    yield outcome
                    if outcome.finish_reason:
                        return
        finally:
            self.withdraw(submission)

    def generate(
        self,
        prompt: list[int],
        request: Request,
        *,
        predicted: Iterable[int] = (),
        cancel: Event | None = None,
    ) -> Generator[Round, None, None]:
        """Raises `Cancelled` soon after `cancel` is set."""
        return self.run(Submission(prompt, request, list(predicted), cancel or Event()))

    def generate_on(
        self, stand_in: Model, prompt: list[int], request: Request, clock: Callable[[], float]
    ) -> Iterator[Round]:
        """With a replay in the target's place. It has no hidden states, so no head can guess."""
        self._clock = clock
        try:
            yield from self.run(Submission(prompt, request, stand_in=stand_in))
        finally:
            self._clock = time.perf_counter

    def clear(self) -> None:
        """Forget all that is cached and all that the policy has learned."""
        self._contexts.clear()
        self._proposers.forget()

    def _run(self, decoding: list[Submission], pieces: Pieces) -> None:
        self._share_costs(decoding, max(len(decoding), 1 + bool(pieces)))
        began = self._clock()
        proposals = together([self._propose(each) for each in decoding])
        drafted = self._clock()
        rows, sizes = {}, {}
        for each, guesses in zip(decoding, proposals, strict=True):
            if guesses is not None:
                with self._failing_alone(each):
                    sizes[each] = len(guesses) + 1
                    rows[each] = each.target.score(each.tokens, guesses, sizes[each])
        for prefill, tokens in pieces.values():
            prefill.queue(tokens)
        self.target.runner.forward()
        seconds = self._clock() - drafted

        total = sum(sizes.values()) + sum(tokens for _, tokens in pieces.values())
        if len(rows) > 1 and not pieces:
            self._observe_shared_pass(list(rows), total, seconds)
        for each in rows:
            with self._failing_alone(each):
                shares = (drafted - began) / len(decoding), seconds * sizes[each] / total
                self._report(each, each.begun.accept(_recorded(rows[each], each), *shares))
        for each in pieces:
            with self._failing_alone(each):
                self._collect(each)

    def _admit(self) -> None:
        scheduler = self._scheduler
        for each in [*scheduler.running, *scheduler.waiting]:
            if each.cancel.is_set():
                self._fail(each, Cancelled())
        while admitted := scheduler.admit():
            with self._failing_alone(admitted):
                self._start(admitted)
        # A pass that others share must run to its end.
        alone = len(scheduler.running) == 1
        self._contexts.abort_on(scheduler.running[0].cancel if alone else Event())

    def _start(self, submission: Submission) -> None:
        if submission.slot:  # It was preempted. An answer's last token is never cached.
            tokens = submission.tokens[:-1] if submission.sequence else submission.prompt
            self._contexts.start_prefill(submission, tokens)
            return
        self.files.check_fits(len(submission.prompt))
        request = submission.request = self.models.settled(submission.request)
        # Under the other rules the guesses decide the tokens, so the past must not steer them.
        if self._isolated or request.accept != "exact":
            self._proposers.forget()
            self._contexts.forget_drafting(request)
        self._contexts.assign(submission)
        if not submission.prefill:
            self._begin(submission, cached=0)

    def _collect(self, submission: Submission) -> None:
        prefill = submission.prefill
        assert prefill
        before = prefill.computed
        prefill.collect()
        submission.advance(prefill.computed - before)
        if prefill.left:
            return
        self._contexts.end_prefill(submission)
        if not submission.sequence:
            self._begin(submission, cached=max(len(prefill.prompt) - prefill.computed, 0))

    def _begin(self, submission: Submission, cached: int) -> None:
        row, seconds = submission.target.start(submission.prompt)
        self._share_costs([submission], len(self._scheduler.running))
        submission.sequence = sequence_for(self.files, submission, self._proposers, self._clock)
        (row,) = _recorded([row], submission)
        first = submission.sequence.begin(row, seconds)
        self._report(submission, replace(first, cached_tokens=cached))

    def _propose(self, submission: Submission) -> Pausing[list[int] | None]:
        with self._failing_alone(submission):
            return (yield from submission.begun.propose())
        return None

    def _share_costs(self, submissions: list[Submission], sharing: int) -> None:
        """Each policy then prices a guess by its share of the calls, and sends those that pay."""
        for each in submissions:
            experience = self._proposers.experience(each.request)
            experience.target_curve.sharing = sharing
            if experience.draft_curve and each.draft:
                usual = max(round(each.draft.runner.usual_sharing), 2)
                experience.draft_curve.sharing = min(sharing, usual)

    def _observe_shared_pass(self, shared_by: list[Submission], rows: int, seconds: float) -> None:
        context = sum(len(each.tokens) for each in shared_by) // len(shared_by)
        for curve in {self._proposers.experience(each.request).target_curve for each in shared_by}:
            curve.observe_whole_call(rows, context, seconds)

    def _report(self, submission: Submission, finished: Round) -> None:
        if finished.finish_reason:
            self._contexts.keep_answer(submission)
            self.withdraw(submission)
        self._outcomes.append((submission, finished))

    def _fail(self, submission: Submission, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._contexts.discard(submission)
        self.withdraw(submission)
        self._outcomes.append((submission, error))

    @contextmanager
    def _failing_alone(self, submission: Submission) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(submission, error)


def _recorded(rows: Iterable[Logits], submission: Submission) -> Iterator[Logits]:
    for row in rows:
        if submission.logits is not None:
            submission.logits.append(row.copy())
        yield row


@contextmanager
def open_engine(
    files: ModelFiles, room: int = 0, *, isolated: bool = False, batched: bool = False
) -> Iterator[Engine]:
    """A `batched` engine writes as many answers at once as `--parallel` asks for, if it can."""
    asked = files.options.parallel if batched else 1
    parallel = AUTO_PARALLEL if asked == "auto" else asked
    with ExitStack() as stack:
        models = stack.enter_context(closing(Models(files, room)))
        engine = Engine(models, room, parallel=parallel, isolated=isolated)
        stack.enter_context(closing(engine))
        if asked != "auto" and engine.parallel < asked:
            files.reporter.notice(f"--parallel {asked} has no effect. {engine.batching}")
        yield engine


def room_for(files: ModelFiles, prompt_tokens: int, request: Request) -> int:
    """The context to start with. A prompt that can never fit is refused here, before loading."""
    files.check_fits(prompt_tokens)
    return prompt_tokens + min(request.max_tokens, USUAL_ANSWER)
