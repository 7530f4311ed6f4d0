"""The files behind some settings: found, read and checked against each other, but not loaded."""

from collections.abc import Sequence

from specdec_cli._reporter import Reporter
from specdec_cli.config._pairs import check_pair
from specdec_cli.config._settings import Settings
from specdec_cli.models._resolve import check_sources, resolve
from specdec_cli.models.gguf._header import Header, read_header

Sources = tuple[str, ...]


def find_files(
    arms: Sequence[Settings], reporter: Reporter
) -> tuple[Header, dict[Sources, Header]]:
    """The arms' shared target, and their drafts."""
    shared = arms[0]
    wanted = dict.fromkeys(arm.draft for arm in arms if arm.uses_draft_model)
    for sources in (shared.target, *wanted):
        check_sources(sources)
    target = read_header(
        resolve(shared.target, "target", offline=shared.offline, reporter=reporter)
    )
    drafts = {}
    for sources in wanted:
        draft = read_header(resolve(sources, "draft", offline=shared.offline, reporter=reporter))
        check_pair(target, draft)
        if draft.size_bytes > target.size_bytes:
            reporter.notice(
                f"The draft {draft.name} is larger than the target {target.name}, "
                "so it is unlikely to help. Are they swapped?"
            )
        drafts[sources] = draft
    return target, drafts
