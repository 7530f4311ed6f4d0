"""What `tune` tried, what won, and how sure that is."""

from collections.abc import Iterator, Mapping

from specdec_cli.display._console import inert, stdout_console
from specdec_cli.display._tables import table
from specdec_cli.evaluation.bench._report import Comparison
from specdec_cli.evaluation.bench._statistics import Speedup, Verdict
from specdec_cli.evaluation.tune._tuning import Tuning

_LEADS = {"faster": "clearly ahead", "same": "a tie", "slower": "behind", "unclear": "unclear"}


def print_tuning(tuning: Tuning, saved_as: str | None) -> None:
    console = stdout_console()
    rows = (
        (trial.draft, _setup(trial.setup), f"{trial.tokens_per_second:.1f}", _ratio(trial.speedup))
        for trial in tuning.trials
    )
    headings = ("Draft", "Setup", "Predicted tok/s", "Over plain (95%)")
    console.print(table(headings, rows, text_columns=2))
    timings = (
        f"{count}: {seconds * 1e3:.1f} ms" for count, seconds in tuning.thread_seconds.items()
    )
    console.print(f"\nOne small batch, by thread count: {', '.join(timings)}.")
    for line in [*_contests(tuning), conclusion(tuning)]:
        console.print(inert(line))
    console.print(
        inert(f"Saved. Use it with --profile {saved_as}") if saved_as else "--save NAME keeps it."
    )


def conclusion(tuning: Tuning) -> str:
    name = f"{tuning.winner.draft}, with {_setup(tuning.winner.setup)}"
    if tuning.speedup is None:
        return "The result is unclear: no answer went beyond its first token."
    measured = f"{_ratio(tuning.speedup)} the speed of plain decoding on the wall clock"
    kept = "It is chosen on that estimate" if tuning.helps else "Plain decoding is chosen"
    if tuning.speedup.verdict == "faster":
        return f"Best: {name}, at {measured}."
    if tuning.speedup.verdict == "unclear":
        return f"The result is unclear: {name}, ran at {measured}. {kept}; more --runs would tell."
    return f"No gain: {name}, ran at {measured}. {kept}."


def _contests(tuning: Tuning) -> Iterator[str]:
    if lead := tuning.lead:
        yield (
            f"{lead.candidate.draft} against the runner-up, {lead.against.draft}: "
            f"{_ratio(lead.speedup)}, which is {_LEADS[_verdict(lead.speedup)]}."
        )
    if other := tuning.other_setup:
        outcome = "That is not clear enough, so the defaults stay."
        if other.candidate is tuning.winner:
            changes_tokens = "kernels" in other.candidate.setup
            outcome = "It is taken" + (", and may give other tokens." if changes_tokens else ".")
        setup = _setup(other.candidate.setup)
        yield f"With {setup}, against the defaults: {_ratio(other.speedup)}. {outcome}"


def _ratio(speedup: Speedup | None) -> str:
    return Comparison.from_speedup(speedup).text


def _verdict(speedup: Speedup | None) -> Verdict:
    return Comparison.from_speedup(speedup).verdict


def _setup(changes: Mapping[str, object]) -> str:
    return ", ".join(f"{key}: {value}" for key, value in changes.items()) or "defaults"
