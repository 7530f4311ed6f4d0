"""The files behind some settings: found, read and checked against each other, but not loaded."""

from collections.abc import Sequence

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.backend._cores import usable_cores
from specdec_cli.backend._tokenizer import Tokenizer
from specdec_cli.config._pairs import check_pair
from specdec_cli.config._settings import LoadOptions, Request
from specdec_cli.engine._dialogue import Dialogue
from specdec_cli.engine._placement import Fitter, place_models
from specdec_cli.models._resolve import check_sources, resolve
from specdec_cli.models.gguf._header import Header, read_header
from specdec_cli.prompting._messages import Message

Sources = tuple[str, ...]


class ModelFiles:
    """The target, and the drafts that `requests` name. Enough to refuse a prompt before loading."""

    def __init__(
        self, options: LoadOptions, requests: Sequence[Request], reporter: Reporter
    ) -> None:
        self.options, self.reporter = options, reporter
        self._offered = place_models(options, reporter)
        self.placement, self.draft_placement = self._offered
        self.threads = options.threads or usable_cores()
        self.target, self.drafts = find_files(options, requests, reporter)
        self.tokenizer = Tokenizer(self.target.path)
        trained = self.target.trained_context
        self.dialogue = Dialogue(self.target, self.tokenizer, reporter)
        if options.ctx and options.ctx > trained:
            reporter.notice(f"--ctx is cut to the {trained} tokens that the target knows.")
        self.context_limit = min(options.ctx or trained, trained)

    def fit_to_memory(self, room: int) -> None:
        """Settle the placements, once it is known how long a text the caches must hold."""
        fitter, drafts = Fitter(self.options, room, self.reporter), list(self.drafts.values())
        self.placement = fitter.target(self.target, self._offered[0], drafts)
        self.draft_placement = fitter.drafts(drafts, self._offered[1])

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
        return self.drafts[request.draft].name if request.uses_draft_model else request.draft[0]


def find_files(
    options: LoadOptions, requests: Sequence[Request], reporter: Reporter
) -> tuple[Header, dict[Sources, Header]]:
    wanted = dict.fromkeys(each.draft for each in requests if each.uses_draft_model)
    for sources in (options.target, *wanted):
        check_sources(sources)
    target = read_header(
        resolve(options.target, "target", offline=options.offline, reporter=reporter)
    )
    drafts = {}
    for sources in wanted:
        draft = read_header(resolve(sources, "draft", offline=options.offline, reporter=reporter))
        if notice := check_pair(target, draft):
            reporter.notice(notice)
        if draft.size_bytes > target.size_bytes:
            reporter.notice(
                f"The draft {draft.name} is larger than the target {target.name}, "
                "so it is unlikely to help. Are they swapped?"
            )
        drafts[sources] = draft
    return target, drafts
