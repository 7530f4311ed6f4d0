import shlex
from typing import Annotated

import typer

from specdec_cli.commands._options import Offline, OutputOptions, command


@command
def drafts(
    *,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A target, as --target takes it, or a profile.")
    ],
    offline: Offline = None,
    output: OutputOptions,
) -> None:
    """List the drafts and heads that could serve a model, best first. No weights are fetched.

    Examples:
      specdec drafts HuggingFaceTB/SmolLM3-3B
      specdec drafts model.gguf --json
    """
    from specdec_cli.config._catalogue import target_named
    from specdec_cli.config._draft_candidates import draft_candidates
    from specdec_cli.config._settings import AUTO
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.display._stored_models import print_drafts

    reporter = ConsoleReporter(output.quiet)
    target = target_named(model, offline=bool(offline), reporter=reporter)
    if not target.file:
        reporter.remark(
            f"{target.name} is not on disk, so drafts are matched by name, and a head inside its "
            "file cannot be seen."
        )
    listed = []
    for place, candidate in enumerate(draft_candidates(target)):
        # Unlike one source, `auto` falls back on the next if the first cannot be had.
        source = AUTO if not place and len(candidate.sources) > 1 else candidate.sources[0]
        listed.append(
            {
                "name": candidate.name,
                "kind": "head" if candidate.is_head else "model",
                "size_bytes": candidate.size_bytes,
                "on_disk": candidate.file is not None,
                "same_tokenizer": candidate.same_tokenizer,
                "path": candidate.file and str(candidate.file.path),
                "sources": list(candidate.sources),
                "flag": shlex.join(["--draft", source]),
            }
        )
    if output.json:
        facts = {"name": target.name, "on_disk": target.file is not None}
        print_json({"target": facts | {"active_bytes": target.active_bytes}, "drafts": listed})
    else:
        print_drafts(target.name, target.active_bytes, listed)
