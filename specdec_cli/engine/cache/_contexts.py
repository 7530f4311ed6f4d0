"""The llama.cpp contexts of the target, its drafts and its heads, as requests come and go."""

from contextlib import ExitStack, closing
from threading import Event

from specdec_cli._errors import SpecdecError
from specdec_cli.backend._cores import available_memory
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend._prefill import Prefill, prefilled_twice
from specdec_cli.backend._snapshots import with_rollback
from specdec_cli.backend.heads._head import Head
from specdec_cli.backend.heads._kinds import open_head
from specdec_cli.backend.native._library import Unavailable
from specdec_cli.config._settings import Request
from specdec_cli.engine._submission import Submission
from specdec_cli.engine.cache._disk_cache import DiskCache
from specdec_cli.engine.cache._prefix_cache import PrefixCache
from specdec_cli.engine.cache._slots import Slots, open_models
from specdec_cli.engine.loading._files import Sources
from specdec_cli.engine.loading._models import Loaded, Models

USUAL_ANSWER = 1024  # Room for a longer one is made when it gets that far.
_SHORT_ANSWER = 256
_FIRST_DRAFT_CELLS = 2048  # A draft seldom reads more of a text than this.
_SECOND_PREFILL_SHARE = 0.1  # Of the time that plain decoding would take for the answer.
_SHARE_OF_FREE_MEMORY = 0.4  # For the KV caches. Growing them takes as much again, for a moment.


class Contexts:
    def __init__(
        self, models: Models, room: int, parallel: int, isolated: bool, target: Loaded | None
    ) -> None:
        self._files, self._isolated = models.files, isolated
        self._size = min(self._files.options.ctx or room, self._files.context_limit)
        self.disk: dict[LlamaModel, DiskCache] = {}
        self.drafts: dict[Sources, Slots] = {}
        self.heads: dict[Sources, Head] = {}
        target = target or models.target
        with ExitStack() as self._stack:
            slots, self.batching = self._open_target(target, parallel, heads=bool(models.heads))
            self.target = Slots(slots, None if isolated else PrefixCache())
            self._connect_to_disk(self.target, target)
            self.costs = with_rollback(
                target.calibration.costs, slots[0].context, slots[0].sizes.all
            )
            for name, loaded in (models.drafts | models.heads).items():
                try:
                    if name in models.drafts:
                        self.drafts[name] = Slots(self._open_draft(loaded, len(slots)))
                        self._connect_to_disk(self.drafts[name], loaded)
                    else:
                        head = closing(open_head(loaded.weights, slots[0]))
                        self.heads[name] = self._stack.enter_context(head)
                except SpecdecError as error:
                    models.drop(name, error)
            self.close = self._stack.pop_all().close
        self._runner = slots[0].runner

    def assign(self, submission: Submission) -> None:
        """Give a request its slots, and start its prefill if it needs one."""
        prompt, request = submission.prompt, submission.request
        if drafts := self.drafts.get(request.draft):
            submission.draft = drafts.take(prompt)
        self._runner.feed(self._head_for(request))
        if submission.stand_in:
            return
        # A head cannot rebuild its own cache from a restored one, which would change its guesses.
        reuse = submission.reuse and (request.accept == "exact" or not self._runner.consumer)
        slot = submission.slot = self.target.take(prompt if reuse else [])
        if self._isolated and slot.has_prefilled(prompt):
            return
        if self._isolated or not submission.reuse:
            submission.reuse = False
            for model in (slot, submission.draft, *self.heads.values()):
                if model:
                    model.reset()
        answer = min(request.max_tokens, USUAL_ANSWER)
        slot.reserve(min(len(prompt) + answer, self._files.context_limit))
        if reuse and (disk := self.disk.get(slot)):
            disk.fetch(slot, prompt)
        if not self._head_joins_prefill(slot, submission):
            self._runner.feed(None)
        new = self.start_prefill(submission, prompt).left
        if not self._isolated and len(self.target.models) == 1:
            task = self._files.reporter.task(f"Reading {new} tokens", new)
            submission.advance = submission.progress.enter_context(task)

    def start_prefill(self, submission: Submission, tokens: list[int]) -> Prefill:
        slot = submission.slot
        assert slot
        submission.prefill = Prefill(slot.runner, slot.cache, tokens, lambda: self._store(slot))
        return submission.prefill

    def end_prefill(self, submission: Submission) -> None:
        submission.prefill = None
        submission.progress.close()
        self._runner.feed(self._head_for(submission.request))

    def keep_answer(self, submission: Submission) -> None:
        """Leave the KV caches of a finished request as its conversation's next turn needs them."""
        if submission.slot:
            submission.slot.cache.drop_guesses(submission.tokens[:-1])
        for model in (submission.slot, submission.draft):
            if model:
                self._store(model)

    def discard(self, submission: Submission) -> None:
        """A failure may have struck between a call and its bookkeeping."""
        for model in (submission.slot, submission.draft):
            if model:
                model.reset()
        if submission.slot:
            for head in self.heads.values():
                head.reset()

    def release(self, submission: Submission) -> None:
        if submission.slot:
            self.target.give_back(submission.slot)
        if submission.draft:
            self.drafts[submission.request.draft].give_back(submission.draft)
        submission.slot = submission.draft = submission.prefill = submission.sequence = None
        self.abort_on(Event())

    def abort_on(self, cancel: Event) -> None:
        for slots in (self.target, *self.drafts.values()):
            for model in slots.models:
                model.context.cancel = cancel

    def most_cells(self) -> int:
        """How many tokens the KV caches of the target and its drafts can hold in memory."""
        contexts = [slots.models[0].context for slots in (self.target, *self.drafts.values())]
        cell = max(sum(each.file.kv_bytes_per_token for each in contexts), 1)
        return int(_SHARE_OF_FREE_MEMORY * (available_memory() / cell + contexts[0].size))

    def forget_drafting(self, request: Request) -> None:
        """Empty what could make this request's guesses differ from a fresh process's."""
        for slots in self.drafts.values():
            slots.clear()
        # A head takes part in the target's prefill, and so in its measured time.
        if self._head_for(request) or (self._isolated and self._runner.consumer):
            self.clear()

    def clear(self) -> None:
        for slots in (self.target, *self.drafts.values()):
            slots.clear()
        for head in self.heads.values():
            head.reset()

    def _store(self, model: LlamaModel) -> None:
        if disk := self.disk.get(model):
            disk.store(model)

    def _head_for(self, request: Request) -> Head | None:
        return self.heads.get(request.draft) if request.speculates else None

    def _head_joins_prefill(self, slot: LlamaModel, submission: Submission) -> bool:
        """Not where that takes a second prefill which the answer is too short to repay."""
        request, costs = submission.request, self.costs
        tokens = prefilled_twice(slot.runner, slot.cache, len(submission.prompt))
        affordable = _SECOND_PREFILL_SHARE * min(request.max_tokens, _SHORT_ANSWER)
        return (
            request.draft_tokens != "auto"
            or tokens * costs.prefill_per_token <= affordable * costs.by_size[1]
        )

    def _open_target(
        self, loaded: Loaded, parallel: int, *, heads: bool
    ) -> tuple[list[LlamaModel], str]:
        """Its slots, and a sentence that says whether requests are batched."""
        reason = "--parallel is 1" if parallel == 1 else "a draft head follows only one answer"
        if parallel > 1 and not heads:
            try:
                return self._open(loaded, parallel, is_target=True), (
                    f"Up to {parallel} requests share each forward pass. "
                    "One whose --accept is not exact waits, and runs alone."
                )
            except Unavailable as error:
                reason = str(error)
        return self._open(loaded, 1, is_target=True), f"Requests wait their turn, since {reason}."

    def _open_draft(self, loaded: Loaded, slots: int) -> list[LlamaModel]:
        try:
            return self._open(loaded, slots, is_target=False)
        except Unavailable:
            return [model for _ in range(slots) for model in self._open(loaded, 1, is_target=False)]

    def _open(self, loaded: Loaded, slots: int, *, is_target: bool) -> list[LlamaModel]:
        size = self._size if is_target else min(self._size, _FIRST_DRAFT_CELLS)
        # A draft takes back several calls at once, which only a copy of its state allows.
        return open_models(loaded, self._files, size, slots, self._stack, undoes=is_target)

    def _connect_to_disk(self, slots: Slots, loaded: Loaded) -> None:
        if self._files.options.cache and not self._isolated:
            disk = DiskCache(slots.models[0], loaded, self._files)
            self.disk |= dict.fromkeys(slots.models, disk)
