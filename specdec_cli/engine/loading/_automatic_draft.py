"""Picks the draft for `--draft auto`, and for a run that names none."""

import shlex
from enum import Enum, auto

from specdec_cli._errors import SpecdecError
from specdec_cli._reporter import Reporter
from specdec_cli.backend._cores import available_memory
from specdec_cli.backend.placement._devices import Placement
from specdec_cli.backend.placement._footprint import footprint
from specdec_cli.config._draft_candidates import Candidate, Target, candidate_at, draft_candidates
from specdec_cli.config._settings import LoadOptions
from specdec_cli.engine.loading._draft_trial import passes_trial
from specdec_cli.models._inventory import every_copy
from specdec_cli.models._resolve import needs_no_request, on_disk, resolve
from specdec_cli.models._space import format_size
from specdec_cli.models.gguf._header import Header, read_header
from specdec_cli.models.hub._cache import offline_by_variable

_DRAFT_CONTEXT = 8192  # Of a longer text, a draft reads only the end.
_MEMORY_MARGIN = 2**28  # For the interpreter, the sampler and the estimate's error.


class Effort(Enum):
    """What may be done to get a draft that is not ready."""

    NONE = auto()
    CONVERT = auto()  # Only safetensors that are on disk already.
    DOWNLOAD = auto()


def resolve_target(options: LoadOptions, reporter: Reporter) -> tuple[Header, Effort]:
    """The target, and what it took to get it. An unnamed draft may take as much."""
    path, effort = on_disk(options.target, "target"), Effort.NONE
    if not path:
        cached = needs_no_request(options.target, "target")
        present = {model.path for model in every_copy()}
        path = resolve(options.target, "target", offline=options.offline, reporter=reporter)
        if path not in present:  # The hub may only have said which of the files here is meant.
            effort = Effort.CONVERT if cached else Effort.DOWNLOAD
    return read_header(path), effort


def pick_draft(
    target: Header, options: LoadOptions, effort: Effort, reporter: Reporter
) -> Candidate | None:
    """The best candidate that works. If there is none, the user hears how to get one."""
    if effort is Effort.DOWNLOAD and (options.offline or offline_by_variable()):
        effort = Effort.CONVERT
    missing = []
    for candidate in draft_candidates(Target.of(target)):
        ready = candidate if candidate.file else obtained(candidate, target, effort, reporter)
        if ready and works(ready, reporter):
            return ready
        if not ready and effort is not Effort.DOWNLOAD:
            missing.append(candidate)
    if missing:
        how = f"fetch {with_size(missing[0])}"
        if needs_no_request(missing[0].sources, "draft"):
            how = f"convert {missing[0].name} without a download"
        reporter.remark(
            f"No draft model is on disk. To {how}, add --draft auto, "
            f"or run: specdec pull --with-draft {target_argument(target, options)}"
        )
    return None


def obtained(
    candidate: Candidate, target: Header, effort: Effort, reporter: Reporter
) -> Candidate | None:
    """The candidate once it is on disk, or None if it could not be had."""
    cached = needs_no_request(candidate.sources, "draft")
    if effort is Effort.NONE or (effort is Effort.CONVERT and not cached):
        return None

    def announce(size: int) -> None:  # A profile knows only the size of its first source.
        reporter.notice(
            f"Fetching {candidate.name} ({format_size(size)}) as a draft. "
            "--draft lookup runs without one."
        )

    try:
        path = resolve(
            candidate.sources,
            "draft",
            offline=effort is not Effort.DOWNLOAD,
            reporter=reporter,
            repair=True,
            announce=announce,
        )
    except SpecdecError as error:
        reporter.notice(f"Not drafting with {candidate.name}: {str(error).splitlines()[0]}")
        return None
    ready = candidate_at(path, candidate.sources, Target.of(target))
    if not ready:
        reporter.notice(f"Not drafting with {candidate.name}: {path} is damaged, or does not fit.")
    return ready


def works(candidate: Candidate, reporter: Reporter) -> bool:
    """A head cannot run apart from its target, but its header was checked against the target's."""
    assert candidate.file
    return candidate.is_head or passes_trial(candidate.file, reporter)


def memory_shortfall(target: Header, placement: Placement, draft: Header, context: int) -> int:
    """How many bytes of main memory are lacking to run the draft beside the target."""
    model = footprint(target, context)
    offloaded = model.offloaded(placement.layers, placement.cpu_experts)
    target_bytes = model.total() - sum(offloaded)
    # The native kernels keep a repacked copy of a draft beside its mapped file.
    draft_bytes = footprint(draft, min(context, _DRAFT_CONTEXT)).total() + draft.size_bytes
    return max(target_bytes + draft_bytes + _MEMORY_MARGIN - available_memory(), 0)


def target_argument(target: Header, options: LoadOptions) -> str:
    """The target as it would be typed in a shell."""
    return shlex.quote(options.target[0] if len(options.target) == 1 else str(target.path))


def with_size(candidate: Candidate) -> str:
    size = candidate.size_bytes
    return f"{candidate.name} ({format_size(size)})" if size else candidate.name
