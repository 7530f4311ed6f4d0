"""The list of commands."""

from typing import Annotated

import typer

from specdec_cli import __version__
from specdec_cli.commands._bench import bench
from specdec_cli.commands._doctor import doctor
from specdec_cli.commands._drafts import drafts
from specdec_cli.commands._models import models
from specdec_cli.commands._profiles import profiles
from specdec_cli.commands._pull import pull
from specdec_cli.commands._report import report
from specdec_cli.commands._serve import serve
from specdec_cli.commands._tune import tune
from specdec_cli.commands._verify import verify
from specdec_cli.commands.chat._chat import chat
from specdec_cli.commands.edit._edit import edit
from specdec_cli.commands.generate._generate import generate
from specdec_cli.commands.shell._parsing import StrictCommand

app = typer.Typer(
    name="specdec",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for _command in (
    generate,
    chat,
    edit,
    serve,
    bench,
    verify,
    tune,
    pull,
    models,
    drafts,
    profiles,
    doctor,
    report,
):
    app.command(cls=StrictCommand)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"specdec {__version__}")
        raise typer.Exit


@app.callback()
def _specdec(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Local text generation with speculative decoding: the same tokens, sooner.

    \b
    Examples:
      specdec generate "Write a Python function that reverses a string."
      specdec chat -m model.gguf -md small.gguf
      specdec generate --help
    """
