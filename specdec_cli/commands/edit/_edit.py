from pathlib import Path
from typing import Annotated

import typer

from specdec_cli._errors import BadInput
from specdec_cli.commands._options import (
    CacheOptions,
    DraftOptions,
    ModelOptions,
    OutputOptions,
    Reasoning,
    SamplingOptions,
    command,
    option,
)


@command
def edit(
    *,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The text file to change.")],
    instruction: Annotated[
        str, typer.Argument(metavar="INSTRUCTION", help="What to change, in quotes.")
    ],
    models: ModelOptions,
    drafting: DraftOptions,
    caching: CacheOptions,
    sampling: SamplingOptions,
    reasoning: Reasoning = None,
    max_tokens: Annotated[
        int | None,
        option("Sampling", "--max-tokens -n", "Default: twice the file's, and more.", "N"),
    ] = None,
    write: Annotated[bool, option("Output", "--write", "Also replace the file.")] = False,
    output: OutputOptions,
) -> None:
    """Have the model rewrite a file, and print the changes as a unified diff.

    Examples:
      specdec edit notes.txt "Fix the typos."
      specdec edit app.py "Add type hints." -m model.gguf --reasoning off --write
    """
    from specdec_cli.chat._messages import check_values
    from specdec_cli.commands._settings import Flags
    from specdec_cli.commands.edit._document import Document

    if not instruction.strip():
        raise BadInput('The instruction is empty. Say what to change, as in "Fix the typos."')
    check_values(instruction, "The instruction")
    flags = Flags(models, drafting, caching, sampling, reasoning=reasoning, max_tokens=max_tokens)
    settings = flags.settings(defaults={"reasoning": "hide"})
    document = Document(file)
    if write:
        document.check_writable()

    from specdec_cli.commands.edit._rewriting import rewrite

    rewrite(document, instruction, settings, output, write=write)
