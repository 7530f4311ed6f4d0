from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from specdec_cli._errors import EnvironmentFailure
from specdec_cli._reporter import Reporter
from specdec_cli.commands._options import Offline, OutputOptions, command, option

if TYPE_CHECKING:
    from specdec_cli.config._settings import LoadOptions
    from specdec_cli.models.gguf._header import Header


@command
def pull(
    *,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PROFILE or MODEL]...", help="Default: the profile smollm2."),
    ] = None,
    profile: Annotated[
        str | None, option("Models", "--profile", "The profile to pull if none is named.", "NAME")
    ] = None,
    with_draft: Annotated[
        bool, option("Models", "--with-draft", "Also fetch what --draft auto would take.")
    ] = False,
    offline: Offline = None,
    output: OutputOptions,
) -> None:
    """Download and convert ahead of time; print each local GGUF path.

    Examples:
      specdec pull
      specdec pull --with-draft HuggingFaceTB/SmolLM3-3B
      specdec pull ci HuggingFaceTB/SmolLM2-360M-Instruct:Q4_0
    """
    from specdec_cli.config._catalogue import models_named
    from specdec_cli.config._profiles import DEFAULT_PROFILE
    from specdec_cli.config._settings import LoadOptions
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.models._resolve import resolve
    from specdec_cli.models.gguf._header import read_header

    reporter = ConsoleReporter(output.quiet)
    wanted = [
        model for name in names or [profile or DEFAULT_PROFILE] for model in models_named(name)
    ]
    paths: list[str] = []

    def add(path: Path) -> None:
        paths.append(str(path))
        if not output.json:
            print(path, flush=True)

    for role, sources in wanted:
        path = resolve(sources, role, offline=bool(offline), reporter=reporter, repair=True)
        model = read_header(path, head_allowed=role != "target")
        if not (with_draft and str(path) in paths):  # A profile's draft may have come already.
            add(path)
        if with_draft and role != "draft" and not model.head_only:
            options = LoadOptions(target=sources, offline=bool(offline))
            if (draft := _draft_of(model, options, reporter)) and str(draft) not in paths:
                add(draft)
    if output.json:
        print_json({"paths": paths})


def _draft_of(target: "Header", options: "LoadOptions", reporter: Reporter) -> Path | None:
    from specdec_cli.config._draft_candidates import Target, draft_candidates
    from specdec_cli.engine.loading._automatic_draft import Effort, pick_draft

    picked = pick_draft(target, options, Effort.DOWNLOAD, reporter)
    if picked and picked.file:
        return picked.file.path
    if missing := [each.name for each in draft_candidates(Target.of(target)) if not each.file]:
        raise EnvironmentFailure(f"The draft {missing[0]} for {target.name} could not be fetched.")
    reporter.notice(f"No draft should pay for {target.name}, so none was fetched.")
    return None
