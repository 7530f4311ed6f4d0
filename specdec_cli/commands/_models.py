from typing import Annotated

import typer

from specdec_cli.commands._options import OutputOptions, WholeVariables, command

models = typer.Typer(name="models")


@models.callback(invoke_without_command=True)
@command
def _list(*, context: typer.Context, output: OutputOptions) -> None:
    """List the GGUF models on disk, with their sizes and origins.

    Examples:
      specdec models
      specdec models rm Qwen/Qwen3-8B-GGUF:Q4_K_M
    """
    if context.invoked_subcommand:
        context.obj = output
        return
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


@models.command("rm", cls=WholeVariables)
@command
def _remove(
    *,
    context: typer.Context,
    name: Annotated[
        str, typer.Argument(metavar="MODEL", help="As `specdec models` or --target names it.")
    ],
    output: OutputOptions,
) -> None:
    """Remove a model that specdec downloaded or converted. Other programs' files are left alone.

    Example:
      specdec models rm Qwen/Qwen3-8B-GGUF:Q4_K_M
    """
    from specdec_cli.display._console import print_json
    from specdec_cli.display._stored_models import print_removal
    from specdec_cli.models._removal import removable, remove

    removal = remove(removable(name))
    if output.json or context.obj.json:
        print_json(vars(removal) | {"paths": list(map(str, removal.paths))})
    else:
        print_removal(removal)
