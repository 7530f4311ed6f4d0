"""The table after a generation: what was guessed, what was kept, and how fast it went."""

from collections.abc import Iterator

from rich import box
from rich.table import Table
from rich.text import Text

from specdec_cli.config._settings import PLAIN, Request
from specdec_cli.decoding._statistics import Counts, Statistics
from specdec_cli.display._console import stderr_console
from specdec_cli.display._palette import origin_style
from specdec_cli.display.answer._hints import hint_for
from specdec_cli.display.answer._live import running_figures

_SINGLE_POSITIONS = 8
_BAR_CELLS = 8


def print_summary(
    stats: Statistics,
    request: Request,
    *,
    seed: int | None,
    bit_exact: bool,
    speedup: float | None = None,
    model: str = "MODEL",
) -> None:
    console = stderr_console()
    console.print()
    if stats.total.drafted:
        console.print(_guesses_table(stats))
        console.print()
    facts = Table.grid(padding=(0, 2))
    facts.add_column(no_wrap=True)
    facts.add_column(overflow="fold")
    for name, value in _facts(stats, request, seed):
        facts.add_row(name, value)
    if speedup is not None:
        facts.add_row("Speed-up, estimated", f"{speedup:.1f}x plain decoding")
    if hint := hint_for(stats, request, speedup, model):
        facts.add_row("Hint", hint)
    for name, value in _caveats(stats, request, bit_exact):
        facts.add_row(name, value, style="yellow")
    console.print(facts)


def print_summary_line(stats: Statistics, request: Request, speedup: float | None) -> None:
    parts = [running_figures(stats, short=True)]  # With a seed, the line just fits 80 columns.
    if speedup is not None:
        parts.append(f"about {speedup:.1f}x plain")
    if request.temperature > 0:
        parts.append(f"seed {request.seed}")
    if not request.lossless:
        parts.append("lossy")
    stderr_console().print(" · ".join(parts), style="dim", soft_wrap=True, end="\n\n")


def _guesses_table(stats: Statistics) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Guesses", no_wrap=True)
    for heading in ("Drafted", "Accepted", "Rejected", "Rate"):
        table.add_column(heading, justify="right", overflow="fold")
    table.add_column(overflow="crop")
    for source, counts in sorted(stats.by_source.items()):
        table.add_row(Text(source, style=origin_style(source)), *_cells(counts))
    table.add_row("total", *_cells(stats.total), style="bold")
    table.add_row()
    for name, counts in _by_position(stats):
        table.add_row(name, *_cells(counts))
    return table


def _cells(counts: Counts) -> list[str]:
    rate = counts.rate or 0.0
    numbers = map(str, (counts.drafted, counts.accepted, counts.rejected))
    return [*numbers, f"{rate:.0%}", "━" * round(rate * _BAR_CELLS)]


def _by_position(stats: Statistics) -> Iterator[tuple[str, Counts]]:
    """Lookup drafts dozens of tokens at a time, so later positions share rows of doubling width."""
    last = max(stats.by_position)
    start = 1
    while start <= last:
        end = start if start <= _SINGLE_POSITIONS else min(2 * (start - 1), last)
        group = [stats.by_position[place] for place in range(start, end + 1)]
        counts = Counts(sum(one.drafted for one in group), sum(one.accepted for one in group))
        yield f"position {start}" if start == end else f"position {start}-{end}", counts
        start = end + 1


def _facts(stats: Statistics, request: Request, seed: int | None) -> Iterator[tuple[str, str]]:
    yield "Tokens", str(len(stats.tokens))
    if stats.rounds and request.draft != (PLAIN,):
        if not stats.total.drafted:
            yield "Guesses", "none drafted"
        yield "Tokens per round", f"{stats.tokens_per_round:.2f}"
    if stats.rounds:
        yield "Tokens per second", f"{stats.tokens_per_second:.1f}"
    if stats.tokens:
        cached = f", with {stats.cached_tokens} tokens cached" if stats.cached_tokens else ""
        yield "Time to first token", f"{stats.prefill_seconds:.2f} s{cached}"
    if request.temperature > 0:
        yield "Seed", str(seed)


def _caveats(stats: Statistics, request: Request, bit_exact: bool) -> Iterator[tuple[str, str]]:
    if not request.lossless:
        cost = (
            f"{stats.kept_by_threshold} of {len(stats.tokens)} tokens kept only by "
            f"--threshold {request.threshold:g}, giving up {stats.logprob_given_up:.2f} nats "
            "of log-probability"
        )
        yield "Lossy", cost
    if not bit_exact:
        yield "Not bit-exact", "rounding may make the text depend on what is drafted"
