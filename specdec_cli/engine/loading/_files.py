"""The files behind some settings: found, read and checked against each other, but not loaded."""

from collections.abc import Sequence

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.backend._cores import usable_cores
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.chat._messages import Message
from specdec_cli.config._settings import AUTO, LOOKUP, MTP, LoadOptions, Request
from specdec_cli.engine.assembly._dialogue import Dialogue
from specdec_cli.engine.loading._automatic_draft import (
    Effort,
    pick_draft,
    resolve_target,
    target_argument,
)
from specdec_cli.engine.loading._placement import Fitter, place_models
from specdec_cli.models._resolve import check_sources, resolve
from specdec_cli.models.gguf._header import Header, read_header
from specdec_cli.models.gguf._heads import misfit, own_head, why_no_own_head
from specdec_cli.models.gguf._pairing import difference, shares_tokenizer, slight_difference

Sources = tuple[str, ...]
OWN_HEAD = (MTP,)


class ModelFiles:
    """The target and the drafts for `requests`: enough to refuse a prompt before loading."""

    def __init__(
        self, options: LoadOptions, requests: Sequence[Request], reporter: Reporter
    ) -> None:
        self.options, self.reporter = options, reporter
        self._offered = place_models(options, reporter)
        self.placement, self.draft_placement = self._offered
        self.threads = options.threads or usable_cores()
        named = dict.fromkeys(
            each.draft for each in requests if each.uses_draft_model and each.draft != (AUTO,)
        )
        for sources in (options.target, *(each for each in named if each != OWN_HEAD)):
            check_sources(sources)
        self.target, effort = resolve_target(options, reporter)
        found = {sources: _draft(sources, self.target, options, reporter) for sources in named}
        self._automatic = self._add_automatic(found, requests, effort)
        # The draft that nobody named, if there is one. The run must go on if it fails.
        self.optional = next(iter(found.keys() - named.keys()), None)
        # The target's own head has the target's header.
        self.heads = {key: file for key, file in found.items() if file.head_only or key == OWN_HEAD}
        self.drafts = {key: file for key, file in found.items() if key not in self.heads}
        self.foreign_drafts = {
            key: file
            for key, file in self.drafts.items()
            if not shares_tokenizer(self.target, file)
        }
        self.tokenizer = Tokenizer(self.target.path)
        trained = self.target.trained_context
        if options.ctx and options.ctx > trained:
            reporter.notice(f"--ctx is cut to the {trained} tokens that the target knows.")
        self.context_limit = min(options.ctx or trained, trained)
        self.dialogue = Dialogue(self.target, self.tokenizer, reporter, self.context_limit)

    @property
    def target_argument(self) -> str:
        return target_argument(self.target, self.options)

    @property
    def beside_target(self) -> list[Header]:
        """The drafts and heads that have files of their own."""
        return [file for key, file in (self.drafts | self.heads).items() if key != OWN_HEAD]

    def fit_to_memory(self, room: int, *, plain_attention: bool = False) -> bool:
        """Settles the placements. Returns whether the target's assumes flash attention."""
        fitter, drafts = Fitter(self.options, room, self.reporter), self.beside_target
        # The target's place decides its bits, so what happens to be on disk must not move it.
        optional = (self.drafts | self.heads).get(self.optional or ())
        named = [file for file in drafts if file is not optional]
        self.placement = fitter.target(
            self.target, self._offered[0], named, plain_attention=plain_attention
        )
        self.draft_placement = fitter.drafts(drafts, self._offered[1])
        return fitter.assumed_flash_attention

    def encode(self, messages: Sequence[Message], request: Request) -> list[int]:
        return self.dialogue.encode(messages, request)

    def check_fits(self, prompt_tokens: int) -> None:
        if prompt_tokens < self.context_limit:
            return
        trained = self.target.trained_context
        limit = (
            f"{self.target.name} was trained for {trained}. Shorten the prompt."
            if trained <= prompt_tokens
            else f"the context holds {self.context_limit}, the answer included. Raise --ctx."
        )
        raise BadInput(f"The prompt has {prompt_tokens} tokens, but {limit}")

    def draft_name(self, request: Request) -> str:
        named = request.uses_draft_model and request.draft != OWN_HEAD
        return (self.drafts | self.heads)[request.draft].name if named else request.draft[0]

    def draft_for(self, request: Request) -> Sources:
        """The request's draft, or the one that was picked if the request leaves that open."""
        return self._automatic if self._leaves_draft_open(request) else request.draft

    def _leaves_draft_open(self, request: Request) -> bool:
        if "draft" in request.model_fields_set:
            return request.draft == (AUTO,)
        # Under the other rules the guesses decide the tokens, which must not depend on the disk.
        return own_head(self.target) or (request.accept == "exact" and request.draft_tokens != 0)

    def _add_automatic(
        self, found: dict[Sources, Header], requests: Sequence[Request], effort: Effort
    ) -> Sources:
        """Pick a draft if a request wants that. Returns its key in `found`, or lookup."""
        if not any(map(self._leaves_draft_open, requests)):
            return (LOOKUP,)
        asked = any(each.draft == (AUTO,) for each in requests)
        picked = pick_draft(
            self.target, self.options, Effort.DOWNLOAD if asked else effort, self.reporter
        )
        if picked and picked.file:
            found.setdefault(picked.sources, picked.file)
            return picked.sources
        if asked:
            self.reporter.notice(
                f"--draft auto found no draft for {self.target.name}, so only lookup guesses. "
                f"`specdec drafts {self.target_argument}` lists the candidates."
            )
        return (LOOKUP,)


def _draft(sources: Sources, target: Header, options: LoadOptions, reporter: Reporter) -> Header:
    if sources == OWN_HEAD:
        if cause := why_no_own_head(target):
            raise BadInput(
                f"--draft mtp needs an MTP head inside {target.name}, but {cause}.\n"
                "Name the head's own file with --draft, or use --draft lookup."
            )
        return target
    path = resolve(sources, "draft", offline=options.offline, reporter=reporter)
    draft = read_header(path, head_allowed=True)
    if draft.head_only and (cause := misfit(target, draft) or difference(target, draft)):
        raise BadInput(
            f"The {draft.head_only} head {draft.name} cannot draft for {target.name}: {cause}.\n"
            "A head fits only the model that it was trained for. --draft lookup needs none."
        )
    if shares_tokenizer(target, draft) and (slight := slight_difference(target, draft)):
        reporter.notice(
            f"The vocabularies of {target.name} and {draft.name} differ in {slight}. "
            "The answer is still the target's, but fewer guesses may be accepted."
        )
    if draft.size_bytes > target.size_bytes:
        reporter.notice(
            f"The draft {draft.name} is larger than the target {target.name}, "
            "so it is unlikely to help. Are they swapped?"
        )
    return draft
