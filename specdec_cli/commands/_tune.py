import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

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

_SUITE_PROMPTS = 4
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
        int, option("What to measure", "--runs", "Runs to confirm with. Default: 1.", "N")
    ] = 1,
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
    from specdec_cli.bench._prompts import load_prompts
    from specdec_cli.commands._settings import settings_from
    from specdec_cli.config._profiles import profile_path_for, save_profile
    from specdec_cli.config._settings import PLAIN
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.display._tuning import print_tuning
    from specdec_cli.engine._strategy import seed_of
    from specdec_cli.tuning import _tuning

    check_count("--runs", runs)
    chosen = settings_from(models, sampling)
    measured = settings_from(models, sampling, measure, defaults={"max_tokens": _TOKENS})
    # Replay holds only for output that does not depend on the drafter.
    measured = measured.changed(seed=seed_of(measured), accept="exact", draft_tokens="auto")
    given = [settings_from(models, draft=draft).draft for draft in drafts or []]
    limit = measure.limit or (None if measure.prompts else _SUITE_PROMPTS)
    prompts = load_prompts(measure.prompts, limit)
    reporter = ConsoleReporter(output.quiet)
    if save and profile_path_for(save).exists():
        reporter.notice(f"The profile {save} exists, and will be replaced when tuning finishes.")
    if (PLAIN,) in given:
        raise BadInput("--draft none is the baseline, which tune always measures: drop it.")

    tuning = _tuning.tune(measured, given or _found(measured, reporter), prompts, runs, reporter)
    winner = chosen.changed(
        draft=tuning.winner.settings.draft if tuning.helps else PLAIN,
        draft_tokens="auto",
        **(tuning.winner.setup if tuning.helps else {}),
    )
    values = winner.model_dump(exclude_defaults=True, exclude={"offline"}) | {"draft": winner.draft}
    path = save_profile(save, values, "Chosen by specdec tune") if save else None
    if not output.json:
        print_tuning(tuning, save)
        return
    print_json(
        {
            "trials": [
                {key: getattr(trial, key) for key in ("draft", "setup", "tokens_per_second")}
                for trial in tuning.trials
            ],
            "winner": values,
            "speedup": tuning.speedup and asdict(tuning.speedup),
            "profile": path and str(path),
        }
    )


def _found(settings: "Settings", reporter: Reporter) -> list[tuple[str, ...]]:
    from specdec_cli.config._catalogue import drafts_on_disk, drafts_to_download
    from specdec_cli.engine._files import find_files

    target, own = find_files(settings, [settings], reporter)
    drafts = [*own, *drafts_on_disk(target, besides=own.values())]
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
