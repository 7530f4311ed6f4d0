"""The files behind some settings: found, read and checked against each other, but not loaded."""

from collections.abc import Sequence

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.backend._cores import usable_cores
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.chat._messages import Message
from specdec_cli.config._settings import MTP, LoadOptions, Request
from specdec_cli.engine._dialogue import Dialogue
from specdec_cli.engine._placement import Fitter, place_models
from specdec_cli.models._resolve import check_sources, resolve
from specdec_cli.models.gguf._header import Header, read_header
from specdec_cli.models.gguf._heads import misfit, own_head, why_no_own_head
from specdec_cli.models.gguf._pairing import difference, shares_tokenizer, slight_difference

Sources = tuple[str, ...]
OWN_HEAD = (MTP,)


class ModelFiles:
    """The target, and the drafts that `requests` name. Enough to refuse a prompt before loading."""

    def __init__(
        self, options: LoadOptions, requests: Sequence[Request], reporter: Reporter
    ) -> None:
        self.options, self.reporter = options, reporter
        self._offered = place_models(options, reporter)
        self.placement, self.draft_placement = self._offered
        self.threads = options.threads or usable_cores()
        self.target, found = find_files(options, requests, reporter)
        # The target's own head has the target's header.
        self.heads = {key: file for key, file in found.items() if file.head_only or key == OWN_HEAD}
        self.drafts = {key: file for key, file in found.items() if key not in self.heads}
        self.foreign_drafts = {
            key: file
            for key, file in self.drafts.items()
            if not shares_tokenizer(self.target, file)
        }
        self.has_own_head = OWN_HEAD in self.heads
        self.own_head_asked = any(request.draft == OWN_HEAD for request in requests)
        self.tokenizer = Tokenizer(self.target.path)
        trained = self.target.trained_context
        if options.ctx and options.ctx > trained:
            reporter.notice(f"--ctx is cut to the {trained} tokens that the target knows.")
        self.context_limit = min(options.ctx or trained, trained)
        self.dialogue = Dialogue(self.target, self.tokenizer, reporter, self.context_limit)

    @property
    def beside_target(self) -> list[Header]:
        """The drafts and heads that have files of their own."""
        return [file for key, file in (self.drafts | self.heads).items() if key != OWN_HEAD]

    def fit_to_memory(self, room: int, *, plain_attention: bool = False) -> bool:
        """Settles the placements. Returns whether the target's assumes flash attention."""
        fitter, drafts = Fitter(self.options, room, self.reporter), self.beside_target
        self.placement = fitter.target(
            self.target, self._offered[0], drafts, plain_attention=plain_attention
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


def find_files(
    options: LoadOptions, requests: Sequence[Request], reporter: Reporter
) -> tuple[Header, dict[Sources, Header]]:
    """The target, and each draft model or head. A request that names none gets its own head."""
    wanted = dict.fromkeys(each.draft for each in requests if each.uses_draft_model)
    for sources in (options.target, *(each for each in wanted if each != OWN_HEAD)):
        check_sources(sources)
    target = read_header(
        resolve(options.target, "target", offline=options.offline, reporter=reporter)
    )
    if own_head(target) and any("draft" not in each.model_fields_set for each in requests):
        wanted[OWN_HEAD] = None
    return target, {sources: _draft(sources, target, options, reporter) for sources in wanted}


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
