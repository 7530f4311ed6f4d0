"""What `tune` tried, and what won."""

from collections.abc import Mapping

from specdec_cli.display._console import inert, stdout_console
from specdec_cli.display._tables import table
from specdec_cli.tuning._tuning import Tuning


def print_tuning(tuning: Tuning, saved_as: str | None) -> None:
    console = stdout_console()
    rows = (
        (trial.draft, _setup(trial.setup), f"{trial.tokens_per_second:.1f}")
        for trial in tuning.trials
    )
    console.print(table(("Draft", "Setup", "Tokens/s by replay"), rows, text_columns=2))
    timings = (
        f"{count}: {seconds * 1e3:.0f} ms" for count, seconds in tuning.thread_seconds.items()
    )
    console.print(f"\nOne small batch, by thread count: {', '.join(timings)}.")
    winner, speedup = tuning.winner, tuning.speedup
    console.print(inert(f"Best: {winner.draft}, with {_setup(winner.setup)}."))
    if speedup:
        interval = f" (95%: {speedup.low:.2f} to {speedup.high:.2f})" if speedup.high else ""
        console.print(f"On the wall clock: {speedup.ratio:.2f}x plain decoding{interval}.")
    if not tuning.helps:
        console.print("That is no gain, so plain decoding wins: use --draft none.")
    console.print(
        inert(f"Saved. Use it with --profile {saved_as}") if saved_as else "--save NAME keeps it."
    )


def _setup(changes: Mapping[str, object]) -> str:
    return ", ".join(f"{key}: {value}" for key, value in changes.items()) or "defaults"
