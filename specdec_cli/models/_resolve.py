"""From a list of sources for one model to a GGUF file on this machine."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from specdec_cli._errors import BadInput, SpecdecError
from specdec_cli._reporter import Reporter
from specdec_cli.models._local_source import LocalSource
from specdec_cli.models._reference import DEFAULT_QUANTS, HubReference, Role, parse_reference
from specdec_cli.models.convert._store import converted_root
from specdec_cli.models.gguf._file import is_damaged_model
from specdec_cli.models.hub._cache import offline_by_variable
from specdec_cli.models.hub._source import Announce, HubSource

__all__ = ["Role", "check_sources", "needs_no_request", "on_disk", "resolve"]


def check_sources(sources: Sequence[str]) -> None:
    """Refuse a malformed source or a missing path. In a list, a path may be absent."""
    first, *others = [_source(text, "target") for text in sources]
    if isinstance(first, LocalSource) and not others and (problem := first.problem()):
        raise BadInput(problem)


def on_disk(sources: Sequence[str], role: Role) -> Path | None:
    """The first source that is ready to load. This makes no request and converts nothing."""
    return next(filter(None, (_source(text, role).ready() for text in sources)), None)


def needs_no_request(sources: Sequence[str], role: Role) -> bool:
    """Whether one of the sources can be converted from files that are on disk."""
    return any(_source(text, role).needs_no_request() for text in sources)


def resolve(
    sources: Sequence[str],
    role: Role,
    *,
    offline: bool,
    reporter: Reporter,
    repair: bool = False,
    announce: Announce | None = None,
) -> Path:
    """The model's only or first GGUF file, downloaded and converted if need be.

    With `repair`, a download that has been damaged is fetched again.
    """
    offline = offline or offline_by_variable()
    found = {text: _source(text, role, announce) for text in sources}
    for source in found.values():
        if path := source.ready():
            if repair and not offline and isinstance(source, HubSource) and is_damaged_model(path):
                reporter.notice(f"{path} is damaged. Fetching it again.")
                if path.is_relative_to(converted_root()):
                    path.unlink()
                return source.obtain(offline=False, reporter=reporter)
            return path
    # Converting what is already here beats downloading what is listed before it.
    ordered = sorted(sources, key=lambda text: not found[text].needs_no_request())
    for text, following in pairwise(ordered):
        try:
            return found[text].obtain(offline=offline, reporter=reporter)
        except SpecdecError as error:
            reporter.notice(f"{str(error).splitlines()[0]} Trying {following}.")
    return found[ordered[-1]].obtain(offline=offline, reporter=reporter)


def _source(text: str, role: Role, announce: Announce | None = None) -> HubSource | LocalSource:
    reference = parse_reference(text)
    if isinstance(reference, HubReference):
        return HubSource(reference, role, announce)
    return LocalSource(reference, reference.quant or DEFAULT_QUANTS[role][0])
