"""An engine's draft models and heads as proposers, with what the policy has learned of each."""

import functools
from collections.abc import Mapping

from specdec_cli._errors import SpecdecError
from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend.heads._head import Head
from specdec_cli.config._settings import Request
from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._costs import CostCurve, Costs
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.drafting._draft_runner import DraftRunner
from specdec_cli.drafting._excerpt import Excerpt, affordable_tail
from specdec_cli.drafting._experience import Experience
from specdec_cli.drafting._head_proposer import HeadProposer
from specdec_cli.drafting._protocols import Proposer
from specdec_cli.drafting.foreign._foreign_draft import ForeignDraft
from specdec_cli.drafting.foreign._spellings import Spellings
from specdec_cli.drafting.foreign._text import DraftText
from specdec_cli.engine._submission import Submission
from specdec_cli.engine.assembly._foreign import Translator
from specdec_cli.engine.cache._disk_cache import DiskCache
from specdec_cli.engine.loading._files import Sources
from specdec_cli.engine.loading._models import Models

_UNTIMED_TAIL = 512


class Proposers:
    def __init__(
        self,
        models: Models,
        target_costs: Costs,
        heads: Mapping[Sources, Head],
        disk: Mapping[LlamaModel, DiskCache],
    ) -> None:
        self._models, self._target_costs = models, target_costs
        self._heads, self._disk = heads, disk
        self._experience: dict[Sources, Experience] = {}
        self._notice_once = functools.cache(models.files.reporter.notice)
        spellings = functools.cache(lambda: Spellings(models.files.tokenizer))
        self._translators = {
            name: Translator(models.files, spellings(), file)
            for name, file in models.files.foreign_drafts.items()
            if name in models.drafts
        }

    def experience(self, request: Request) -> Experience:
        if request.draft not in self._experience:
            draft = (self._models.drafts | self._models.heads).get(request.draft)
            self._experience[request.draft] = Experience(
                CostCurve(self._target_costs),
                CostCurve(draft.calibration.costs) if draft else None,
            )
        return self._experience[request.draft]

    def make(self, submission: Submission, rule: Exact) -> Proposer | None:
        """The request's draft model or head, unless it has none or that has failed."""
        request = submission.request
        if request.draft not in self._models.drafts | self._models.heads:
            return None
        try:
            return self._make(submission, rule)
        except SpecdecError as error:
            self.fail(request, error)
            return None

    def fail(self, request: Request, error: SpecdecError) -> None:
        self._models.drop(request.draft, error)

    def _make(self, submission: Submission, rule: Exact) -> Proposer:
        prompt, request, model = submission.prompt, submission.request, submission.draft
        files, curve = self._models.files, self.experience(request).draft_curve
        assert curve
        if head := self._heads.get(request.draft):
            return HeadProposer(head, curve, rule, target_vocabulary=files.tokenizer.size)
        assert model
        file = files.drafts[request.draft]
        room = submission.slot.context.size if submission.slot else len(prompt)
        translator = self._translators.get(request.draft)
        own = translator.prompt(prompt) if translator else prompt
        if excerpt := self._excerpt(request, curve.costs):
            excerpt.begin(own, model.reusable)
        seen = excerpt.of(own) if excerpt else own
        model.reserve(min(room, excerpt.longest if excerpt else file.trained_context))
        if request.accept == "exact" and (disk := self._disk.get(model)):
            disk.fetch(model, seen)
        runner = DraftRunner(model, curve, excerpt, seen[: model.reusable(seen)])
        if translator:
            text = DraftText(translator.draft, own)
            return ForeignDraft(runner, rule, translator.target, text, len(prompt))
        outgrown = (
            f"The draft {file.name} was trained for {file.trained_context} tokens of context; "
            "the target carries on without it."
        )
        context = None if excerpt else file.trained_context
        return DraftModel(
            runner, rule, files.tokenizer.size, context, lambda: self._notice_once(outgrown)
        )

    def _excerpt(self, request: Request, draft_costs: Costs) -> Excerpt | None:
        """With a fixed -k the guesses may decide a seed's tokens, so no timing may steer them."""
        context = self._models.files.drafts[request.draft].trained_context
        if request.draft_tokens == "auto":
            return Excerpt(affordable_tail(self._target_costs, draft_costs), context)
        return Excerpt(_UNTIMED_TAIL, context) if request.draft in self._translators else None

    def forget(self) -> None:
        self._experience.clear()
