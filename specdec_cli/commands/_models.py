from typing import Annotated

import typer

from specdec_cli._errors import BadInput
from specdec_cli.commands._options import OutputOptions, command


@command
def models(
    *,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[rm MODEL]", help="MODEL is as listed, or as --target takes it."),
    ] = None,
    output: OutputOptions,
) -> None:
    """List the GGUF models on disk, or remove one that specdec downloaded or converted.

    Examples:
      specdec models
      specdec models rm Qwen/Qwen3-8B-GGUF:Q4_K_M
    """
    match words or []:
        case [] | ["list" | "ls"]:
            _list(output)
        case ["rm", name]:
            _remove(name, output)
        case ["rm", *_]:
            raise BadInput("`models rm` takes one model. `specdec models` lists their names.")
        case _:
            raise BadInput("Write `specdec models` to list, or `specdec models rm MODEL`.")


def _list(output: OutputOptions) -> None:
    from specdec_cli.display._console import print_json
    from specdec_cli.display._stored_models import print_models
    from specdec_cli.models._inventory import stored_models

    listed = [
        {
            "name": model.name,
            "path": str(model.path),
            "size_bytes": model.size_bytes,
            "origin": model.origin,
            "complete": model.complete,
            "removable": model.ours,
        }
        for model in stored_models()
    ]
    if output.json:
        print_json({"models": listed})
    else:
        print_models(listed)


def _remove(name: str, output: OutputOptions) -> None:
    from specdec_cli.display._console import print_json
    from specdec_cli.display._stored_models import print_removal
    from specdec_cli.models._removal import removable, remove

    removal = remove(removable(name))
    if output.json:
        print_json(vars(removal) | {"paths": list(map(str, removal.paths))})
    else:
        print_removal(removal)
