import sys
from dataclasses import asdict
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
    from specdec_cli.config._settings import Settings
    from specdec_cli.evaluation.bench._statistics import Speedup
    from specdec_cli.evaluation.tune._tuning import Contest, Tuning

_SUITE_PROMPTS, _SUITE_RUNS = 4, 3
_TOKENS = 48


@command
def tune(
    *,
    models: ModelOptions,
    drafts: Annotated[
        list[str] | None,
        option(
            "Models", "--draft -md", "Repeatable. Default: those that pair and are found.", "MODEL"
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
    from specdec_cli.config._settings import PLAIN
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.display._tuning import conclusion, print_tuning
    from specdec_cli.engine._strategy import seed_of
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
    tuning = _tuning.tune(measured, given or _found(measured, reporter), prompts, runs, reporter)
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


def _found(settings: "Settings", reporter: Reporter) -> list[tuple[str, ...]]:
    from specdec_cli.config._catalogue import drafts_on_disk, drafts_to_download
    from specdec_cli.engine._files import OWN_HEAD, find_files
    from specdec_cli.models.gguf._heads import own_head

    target, own = find_files(settings, [settings], reporter)
    drafts = [*own, *drafts_on_disk(target, besides=own.values())]
    if own_head(target) and OWN_HEAD not in drafts:
        drafts.append(OWN_HEAD)
    can_ask = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    for sources in [] if settings.offline else drafts_to_download(target):
        if not can_ask:
            reporter.notice(f"{sources[0]} may pair too. It is not on disk; --draft fetches it.")
            continue
        try:
            if typer.confirm(f"Download {sources[0]} to try it?", err=True):
                drafts.append(sources)
        except typer.Abort:
            raise KeyboardInterrupt from None
    return drafts
