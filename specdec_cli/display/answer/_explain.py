"""Why each draft ended: the wrong guess beside the target's own token."""

from collections.abc import Callable, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from specdec_cli.decoding._records import Rejection, Round
from specdec_cli.display._console import inert_line, stderr_console
from specdec_cli.display._palette import origin_style

_CHARACTERS_BEFORE = 40
_TOKEN_CELLS = 16
# The source and both probabilities, with the gaps between all the columns.
_FIXED_CELLS = 27


def rejection_fields(rejection: Rejection, label: Callable[[int], str]) -> dict[str, Any]:
    return {
        "source": rejection.guess.source,
        "guess": label(rejection.guess.token),
        "guess_token": rejection.guess.token,
        "guess_probability": rejection.guess_probability,
        "target": label(rejection.token),
        "target_token": rejection.token,
        "target_probability": rejection.token_probability,
    }


def rejection_records(rounds: Sequence[Round], label: Callable[[int], str]) -> list[dict[str, Any]]:
    records = []
    before = ""
    for finished in rounds:
        before = (before + "".join(finished.texts[: finished.accepted]))[-_CHARACTERS_BEFORE:]
        if finished.rejection is not None:
            place = {"round": finished.index, "position": finished.position + finished.accepted}
            records.append(
                {**place, "before": before, **rejection_fields(finished.rejection, label)}
            )
        before += "".join(finished.texts[finished.accepted :])
    return records


def print_rejections(records: Sequence[dict[str, Any]]) -> None:
    console = stderr_console()
    console.print()
    if not records:
        console.print("No guess was rejected.")
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    room = console.width - _FIXED_CELLS
    table.add_column("Text before", justify="right", no_wrap=True, style="dim")
    for heading, key in (("Guess", "guess"), ("Target", "target")):
        widest = max(cell_len(_quoted(record[key])) for record in records)
        width = max(len(heading), min(widest, _TOKEN_CELLS, (console.width - _FIXED_CELLS) // 3))
        room -= width
        table.add_column(heading, width=width, overflow="fold")
        table.add_column("p", justify="right", no_wrap=True)
    table.add_column("Source", no_wrap=True)
    for record in records:
        table.add_row(
            _tail(inert_line(record["before"]), room),
            Text(_quoted(record["guess"]), style="red"),
            _probability(record["guess_probability"]),
            _quoted(record["target"]),
            _probability(record["target_probability"]),
            Text(record["source"], style=origin_style(record["source"])),
        )
    console.print(table)
    console.print("p is the target's probability for that token.", style="dim")


def _quoted(label: str) -> str:
    """Quotes show a token's spaces. They are no-break ones, or rich would wrap at them."""
    return '"' + inert_line(label).replace(" ", "\N{NO-BREAK SPACE}") + '"'


def _probability(value: float | None) -> str:
    if value is None:
        return ""
    return "<1%" if 0 < value < 0.005 else f"{value:.0%}"


def _tail(text: str, cells: int) -> str:
    if cell_len(text) <= cells:
        return text
    while text and cell_len(text) >= cells:
        text = text[1:]
    return "…" + text
