"""What `profiles` shows."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.filesize import decimal

from specdec_cli.display._console import stdout_console
from specdec_cli.display._tables import table


def print_profiles(profiles: Sequence[Mapping[str, Any]]) -> None:
    rows = (
        (
            profile["name"] + ("" if profile["shipped"] else " (yours)"),
            profile["description"],
            decimal(profile["size_bytes"]) if profile["size_bytes"] else "?",
            "yes" if profile["on_disk"] else "no",
        )
        for profile in profiles
    )
    stdout_console().print(table(("Profile", "Models", "Size", "On disk"), rows, text_columns=2))
