import sys
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.commands._options import (
    MeasureOptions,
    ModelOptions,
    OutputOptions,
    SamplingOptions,
    check_count,
    command,
    option,
)

if TYPE_CHECKING:
    from specdec_cli.config._draft_candidates import Candidate
    from specdec_cli.config._settings import Settings
    from specdec_cli.evaluation.bench._statistics import Speedup
    from specdec_cli.evaluation.tune._tuning import Contest, Tuning

_SUITE_PROMPTS, _SUITE_RUNS = 4, 3
_TOKENS = 48
_MOST_DRAFTS = 4


@command
def tune(
    *,
    models: ModelOptions,
    drafts: Annotated[
        list[str] | None,
        option(
            "Models", "--draft -md", "Repeatable. Default: the best of `specdec drafts`.", "MODEL"
        ),
    ] = None,
    measure: MeasureOptions,
    runs: Annotated[
        int | None,
        option(
            "What to measure", "--runs", "To confirm with. Default: 3, or 1 with --prompts.", "N"
        ),
    ] = None,
    sampling: SamplingOptions,
    save: Annotated[
        str | None, option("Output", "--save", "Write the winner as a user profile.", "NAME")
    ] = None,
    output: OutputOptions,
) -> None:
    """Find the fastest draft and settings for a target; save them as a profile.

    Examples:
      specdec tune -m model.gguf --save mine
      specdec tune -m big.gguf --draft a.gguf --draft b.gguf --prompts mine.jsonl
    """
    from specdec_cli.commands._settings import settings_from
    from specdec_cli.config._profiles import profile_path_for, save_profile
    from specdec_cli.config._settings import AUTO, PLAIN
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.display._tuning import conclusion, print_tuning
    from specdec_cli.engine.assembly._strategy import seed_of
    from specdec_cli.evaluation.bench._prompts import load_prompts
    from specdec_cli.evaluation.tune import _tuning

    check_count("--runs", runs)
    chosen = settings_from(models, sampling)
    measured = settings_from(models, sampling, measure, defaults={"max_tokens": _TOKENS})
    # Replay holds only for output that does not depend on the drafter.
    measured = measured.changed(seed=seed_of(measured), accept="exact", draft_tokens="auto")
    given = [settings_from(models, draft=draft).draft for draft in drafts or []]
    limit = measure.limit or (None if measure.prompts else _SUITE_PROMPTS)
    reporter = ConsoleReporter(output.quiet)
    prompts = load_prompts(measure.prompts, limit, reporter)
    if save and profile_path_for(save).exists():
        reporter.notice(f"The profile {save} exists, and will be replaced when tuning finishes.")
    if (PLAIN,) in given:
        raise BadInput("--draft none is the baseline, which tune always measures: drop it.")

    runs = runs or (1 if measure.prompts else _SUITE_RUNS)
    named = [draft for draft in given if draft != (AUTO,)]
    if not given or named != given:
        named += _found(measured, reporter, fetch=bool(given))
    tuning = _tuning.tune(measured, named, prompts, runs, reporter)
    winner = chosen.changed(
        draft=tuning.winner.settings.draft if tuning.helps else PLAIN,
        draft_tokens="auto",
        **(tuning.winner.setup if tuning.helps else {}),
    )
    values = winner.model_dump(exclude_defaults=True) | {"draft": winner.draft}
    if winner.sampling == "model":  # There, `--temp 0` is no default.
        values = winner.model_dump(exclude_unset=True) | values
    values.pop("offline", None)
    path = save_profile(save, values, _description(tuning)) if save else None
    if not output.json:
        print_tuning(tuning, save)
        return
    if tuning.speedup is None or tuning.speedup.verdict == "unclear":
        reporter.notice(conclusion(tuning))
    print_json(_as_json(tuning) | {"winner": values, "profile": path and str(path)})


def _description(tuning: "Tuning") -> str:
    from specdec_cli.evaluation.bench._report import Comparison

    measured = Comparison.from_speedup(tuning.speedup)
    doubt = ", which is unclear" if measured.verdict == "unclear" else ""
    return f"Chosen by specdec tune, where the best drafter read {measured.text}{doubt}"


def _as_json(tuning: "Tuning") -> dict[str, Any]:
    def ratio(speedup: "Speedup | None") -> dict[str, Any] | None:
        return asdict(speedup) | {"verdict": speedup.verdict} if speedup else None

    def contest(found: "Contest | None") -> dict[str, Any] | None:
        if found is None:
            return None
        ours = {"draft": found.candidate.draft, "setup": found.candidate.setup}
        return ours | {"against": found.against.draft, "speedup": ratio(found.speedup)}

    return {
        "trials": [
            {key: getattr(trial, key) for key in ("draft", "setup", "tokens_per_second")}
            | {"speedup": ratio(trial.speedup)}
            for trial in tuning.trials
        ],
        "speedup": ratio(tuning.speedup),
        "lead": contest(tuning.lead),
        "other_setup": contest(tuning.other_setup),
    }


def _found(settings: "Settings", reporter: Reporter, *, fetch: bool) -> list[tuple[str, ...]]:
    """The profile's draft and the best candidates. With `fetch`, the very best is downloaded."""
    from specdec_cli.config._draft_candidates import Target, draft_candidates
    from specdec_cli.config._settings import AUTO
    from specdec_cli.engine.loading import _automatic_draft as automatic
    from specdec_cli.models._resolve import check_sources, on_disk

    check_sources(settings.target)
    target, effort = automatic.resolve_target(settings, reporter)
    fetch = fetch or settings.draft == (AUTO,) or effort is automatic.Effort.DOWNLOAD
    drafts = [settings.draft] if settings.uses_draft_model and settings.draft != (AUTO,) else []
    own_path = on_disk(settings.draft, "draft") if drafts else None
    candidates = [*islice(draft_candidates(Target.of(target)), _MOST_DRAFTS)]
    for place, candidate in enumerate(candidates):
        if candidate.sources in drafts or (candidate.file and candidate.file.path == own_path):
            continue
        ready: Candidate | None = candidate
        if not candidate.file:
            wanted = not settings.offline and ((fetch and not place) or _agrees_to(candidate))
            allowed = automatic.Effort.DOWNLOAD if wanted else automatic.Effort.CONVERT
            ready = automatic.obtained(candidate, target, allowed, reporter)
            if not ready and not wanted:
                reporter.notice(
                    f"{automatic.with_size(candidate)} is not on disk, so it is not tried. "
                    f"--draft {candidate.sources[0] if place else AUTO} fetches it."
                )
        if ready and automatic.works(ready, reporter):
            drafts.append(ready.sources)
    if not (drafts or candidates):
        reporter.notice(
            f"No head fits {target.name}, and no model on disk or in the profiles is small enough "
            "to pay as its draft. --draft MODEL tries one all the same."
        )
    return drafts


def _agrees_to(candidate: "Candidate") -> bool:
    """Whether the user wants the download. Only a terminal is asked."""
    from specdec_cli.engine.loading._automatic_draft import with_size

    if sys.stdin is None or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        return typer.confirm(f"Download {with_size(candidate)} to try it?", err=True)
    except typer.Abort:
        raise KeyboardInterrupt from None
