"""What one run of `generate` was asked for, apart from its prompts."""

from dataclasses import dataclass

from specdec_cli._reporter import Reporter
from specdec_cli.commands._options import OutputOptions
from specdec_cli.commands._settings import Flags
from specdec_cli.display.answer._trace import Trace


@dataclass(frozen=True)
class Job:
    flags: Flags
    prediction: str
    output: OutputOptions
    strict: bool
    explain: bool
    trace: Trace | None
    reporter: Reporter
