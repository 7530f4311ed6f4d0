"""What the models have read, and what the policy has learned, from one request to the next."""

import functools
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from threading import Event

from specdec_cli._errors import Cancelled, SpecdecError
from specdec_cli.backend import _kernels, _library
from specdec_cli.backend._context import Context
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._snapshots import with_rollback
from specdec_cli.backend.heads._head import Head
from specdec_cli.backend.heads._kinds import open_head
from specdec_cli.chat._messages import Message
from specdec_cli.config._settings import Request
from specdec_cli.decoding._protocols import Model
from specdec_cli.decoding._records import Round
from specdec_cli.engine._disk_cache import DiskCache
from specdec_cli.engine._files import ModelFiles, Sources
from specdec_cli.engine._models import Loaded, Models
from specdec_cli.engine._proposers import Proposers
from specdec_cli.engine._strategy import rounds_for

_USUAL_ANSWER = 1024  # Room for a longer one is made when it gets that far.
_SHORT_ANSWER = 256
_SECOND_READING_SHARE = 0.1  # Of the time that plain decoding would take for the answer.


class Engine:
    """Answers one request at a time, with the tokens that a fresh process would give.

    The context starts with `room` for that many tokens, and grows. An `isolated` engine is for
    measuring: a request inherits nothing but the reading of the very same prompt, with its time.
    """

    def __init__(
        self, models: Models, room: int = 0, *, isolated: bool = False, target: Loaded | None = None
    ) -> None:
        self.models, self.files = models, models.files
        self.parallel = 1  # How many answers it writes at once.
        self._isolated = isolated
        self._last_prompt: list[int] = []
        self._disk: dict[LlamaModel, DiskCache] = {}
        size = min(self.files.options.ctx or room, self.files.context_limit)
        with ExitStack() as stack:
            self.target = self._open(target or models.target, size, stack, undoes=True)
            calls = (target or models.target).calibration.costs
            self.costs = with_rollback(calls, self.target.context, self.target.widths)
            self.drafts: dict[Sources, LlamaModel] = {}
            self.heads: dict[Sources, Head] = {}
            for name, loaded in (models.drafts | models.heads).items():
                try:
                    if name in models.heads:
                        head = open_head(loaded.weights, self.target)
                        self.heads[name] = stack.enter_context(closing(head))
                    else:  # A draft takes back several calls at once, which only a copy allows.
                        self.drafts[name] = self._open(loaded, size, stack, undoes=False)
                except SpecdecError as error:
                    models.drop(name, error)
            self.close = stack.pop_all().close
        self._proposers = Proposers(models, self.costs, self.drafts, self.heads, self._disk)

    def generate(
        self,
        prompt: Sequence[int],
        request: Request,
        *,
        predicted: Sequence[int] = (),
        cancel: Event | None = None,
        messages: Sequence[Message] = (),
    ) -> Generator[Round, None, None]:
        """Raises `Cancelled` soon after `cancel` is set. To stop asking for rounds is safe too."""
        self.files.check_fits(len(prompt))
        cancel = cancel or Event()
        used = [model for model in (self.target, self.drafts.get(request.draft)) if model]
        for model in used:
            model.context.cancel = cancel
        try:
            request = self._prepare(request)
            head = self.target.follower
            self.target.lead(head if self._head_reads_along(prompt, request) else None)
            cached, text = self._read(prompt, request), list(prompt)
            self.target.lead(head)
            for finished in self._rounds(
                self.target, prompt, request, predicted, messages=messages
            ):
                text += finished.tokens
                yield finished if finished.index else replace(finished, cached_tokens=cached)
                if cancel.is_set() and not finished.finish_reason:
                    raise Cancelled
        except (Cancelled, GeneratorExit):
            raise
        except BaseException:
            if _library.safe_to_free():  # It may have struck between a call and its bookkeeping.
                self.clear()
            raise
        finally:
            for model in used:
                model.context.cancel = Event()
        self.target.drop_guesses(text[:-1])  # An export with them would serve no later prompt.
        for model in used:
            if disk := self._disk.get(model):
                disk.store()

    def generate_on(
        self,
        target: Model,
        prompt: Sequence[int],
        request: Request,
        *,
        predicted: Sequence[int] = (),
        clock: Callable[[], float] = time.perf_counter,
    ) -> Iterator[Round]:
        """With a stand-in for the target: a recorder around it, or a replay of it.

        A head makes no guesses for a replay, which has no hidden states.
        """
        return self._rounds(target, prompt, self._prepare(request), predicted, clock)

    def clear(self) -> None:
        self.target.reset()
        for head in self.heads.values():
            head.reset()
        self._last_prompt = []
        self._proposers.forget()

    def _prepare(self, request: Request) -> Request:
        request = self.models.settled(request)
        head = self.heads.get(request.draft) if request.speculates else None
        # Under the other rules the guesses decide the tokens, so the past must not steer them.
        if self._isolated or request.accept != "exact":
            self._proposers.forget()
            # A head reads along with the target, and so has a share in a measured reading.
            if head or (self._isolated and self.target.follower):
                self.clear()
        self.target.lead(head)
        return request

    def _rounds(
        self,
        target: Model,
        prompt: Sequence[int],
        request: Request,
        predicted: Sequence[int],
        clock: Callable[[], float] = time.perf_counter,
        messages: Sequence[Message] = (),
    ) -> Iterator[Round]:
        experience, room = self._proposers.experience(request), self.target.context.size
        proposer = functools.partial(self._proposers.make, prompt, request, room)
        return rounds_for(
            self.files, target, prompt, request, proposer, experience, predicted, clock, messages
        )

    def _read(self, prompt: Sequence[int], request: Request) -> int:
        """Bring the target to the prompt's end. Returns how many tokens it could skip."""
        target, disk = self.target, self._disk.get(self.target)
        if self._isolated:
            if self._last_prompt == list(prompt):
                return 0
            self.clear()
        # A cache that cannot be carried over must not have to grow in the middle of an answer.
        answer = min(request.max_tokens, _USUAL_ANSWER) if target.portable else request.max_tokens
        target.reserve(min(len(prompt) + answer, self.files.context_limit))
        if disk and (request.accept == "exact" or not target.follower):
            disk.fetch(prompt)
        cached = target.reusable(prompt)
        if self._isolated:
            target.read(prompt)
            self._last_prompt = list(prompt)
            return cached
        new = len(prompt) - cached
        with self.files.reporter.task(f"Reading {new} tokens", new) as advance:
            target.read(prompt, advance, disk.store if disk else lambda: None)
        return cached

    def _head_reads_along(self, prompt: Sequence[int], request: Request) -> bool:
        """Not where that takes a second reading which the answer is too short to repay."""
        seconds = self.target.read_twice(len(prompt)) * self.costs.prefill_per_token
        steps = _SECOND_READING_SHARE * min(request.max_tokens, _SHORT_ANSWER)
        return request.draft_tokens != "auto" or seconds <= steps * self.costs.by_width[1]

    def _open(self, loaded: Loaded, size: int, stack: ExitStack, *, undoes: bool) -> LlamaModel:
        calibration = loaded.calibration
        kernels = _kernels.BY_NAME[calibration.kernels]
        context = Context(loaded.weights, kernels, size, self.files.threads, undoes=undoes)
        stack.enter_context(closing(context))
        model = LlamaModel(
            context,
            calibration.exact_widths,
            any_split=calibration.batch_invariant or calibration.exact_widths is None,
            limit=self.files.context_limit,
            device=calibration.device,
        )
        if self.files.options.cache and not self._isolated:
            self._disk[model] = DiskCache(model, loaded, self.files)
        return model


@contextmanager
def open_engine(files: ModelFiles, room: int = 0, *, isolated: bool = False) -> Iterator[Engine]:
    with (
        closing(Models(files, room)) as models,
        closing(Engine(models, room, isolated=isolated)) as engine,
    ):
        yield engine


def room_for(files: ModelFiles, prompt_tokens: int, request: Request) -> int:
    """The context to start with. A prompt that can never fit is refused here, before loading."""
    files.check_fits(prompt_tokens)
    return prompt_tokens + min(request.max_tokens, _USUAL_ANSWER)
