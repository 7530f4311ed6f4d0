from typing import Annotated

import typer

from specdec_cli.commands._options import Offline, OutputOptions, command, option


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
    offline: Offline = None,
    output: OutputOptions,
) -> None:
    """Download and convert ahead of time; print each local GGUF path.

    Examples:
      specdec pull
      specdec pull ci HuggingFaceTB/SmolLM2-360M-Instruct:Q4_0
    """
    from specdec_cli.config._catalogue import models_named
    from specdec_cli.config._profiles import DEFAULT_PROFILE
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.models._resolve import resolve
    from specdec_cli.models.gguf._header import read_header

    reporter = ConsoleReporter(output.quiet)
    wanted = [
        model for name in names or [profile or DEFAULT_PROFILE] for model in models_named(name)
    ]
    paths = []
    for role, sources in wanted:
        path = resolve(sources, role, offline=bool(offline), reporter=reporter, repair=True)
        read_header(path, head_allowed=role != "target")
        paths.append(str(path))
        if not output.json:
            print(path, flush=True)
    if output.json:
        print_json({"paths": paths})
