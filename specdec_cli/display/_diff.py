"""A unified diff on stdout: coloured on a terminal, and byte for byte anywhere else."""

import sys

from specdec_cli.display._console import inert, stdout_console

_STYLES = {"+": "green", "-": "red", "@": "dim", "\\": "dim"}


def print_diff(diff: str) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(diff.encode())
        sys.stdout.flush()
        return
    for number, line in enumerate(diff.removesuffix("\n").split("\n")):
        style = "bold" if number < 2 else _STYLES.get(line[0])
        stdout_console().print(inert(line.removesuffix("\r")), style=style, soft_wrap=True)
