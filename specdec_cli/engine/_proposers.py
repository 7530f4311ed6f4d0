"""An engine's draft models and heads as proposers, with what the policy has learned of each."""

import functools
from collections.abc import Mapping, Sequence

from specdec_cli.backend._model import LlamaModel
from specdec_cli.backend.heads._head import Head
from specdec_cli.config._settings import Request
from specdec_cli.decoding._acceptance import Exact
from specdec_cli.decoding._costs import CostCurve, Costs
from specdec_cli.drafting._draft_model import DraftModel
from specdec_cli.drafting._experience import Experience
from specdec_cli.drafting._head_proposer import HeadProposer
from specdec_cli.drafting._protocols import Proposer
from specdec_cli.engine._disk_cache import DiskCache
from specdec_cli.engine._files import Sources
from specdec_cli.engine._models import Models


class Proposers:
    def __init__(
        self,
        models: Models,
        target_costs: Costs,
        drafts: Mapping[Sources, LlamaModel],
        heads: Mapping[Sources, Head],
        disk: Mapping[LlamaModel, DiskCache],
    ) -> None:
        self._models, self._target_costs = models, target_costs
        self._drafts, self._heads, self._disk = drafts, heads, disk
        self._experience: dict[Sources, Experience] = {}
        self._notice_once = functools.cache(models.files.reporter.notice)

    def experience(self, request: Request) -> Experience:
        if request.draft not in self._experience:
            draft = (self._models.drafts | self._models.heads).get(request.draft)
            self._experience[request.draft] = Experience(
                CostCurve(self._target_costs),
                CostCurve(draft.calibration.costs) if draft else None,
            )
        return self._experience[request.draft]

    def make(self, prompt: Sequence[int], request: Request, room: int, rule: Exact) -> Proposer:
        files, curve = self._models.files, self.experience(request).draft_curve
        assert curve
        if head := self._heads.get(request.draft):
            return HeadProposer(head, curve, rule, target_vocabulary=files.tokenizer.size)
        file, model = files.drafts[request.draft], self._drafts[request.draft]
        model.reserve(min(room, file.trained_context))
        if request.accept == "exact" and (disk := self._disk.get(model)):
            disk.fetch(prompt)
        outgrown = (
            f"The draft {file.name} was trained for {file.trained_context} tokens of context; "
            "the target carries on without it."
        )
        return DraftModel(
            model,
            curve,
            rule,
            context=file.trained_context,
            target_vocabulary=files.tokenizer.size,
            on_outgrown=lambda: self._notice_once(outgrown),
            holds=model.reusable(prompt),
        )

    def forget(self) -> None:
        """Heads keep their reading, since only the target's could give it back."""
        self._experience.clear()
        for model in self._drafts.values():
            model.reset()
