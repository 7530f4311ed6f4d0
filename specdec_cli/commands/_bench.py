import functools
import itertools
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from specdec_cli._errors import BadInput, CheckFailed
from specdec_cli.commands._options import (
    ConstraintOptions,
    MeasureOptions,
    ModelOptions,
    OutputOptions,
    Reasoning,
    SamplingOptions,
    check_count,
    command,
    option,
)
from specdec_cli.commands.shell._overwrites import is_same

if TYPE_CHECKING:
    from specdec_cli.evaluation.bench._report import Report

# Runs, and tokens for each answer. The suite's keep a default run under five minutes on two cores.
_SUITE_SIZE = 3, 48
_FILE_SIZE = 1, 128
_PARALLEL_RUNS = 3  # Each gives one pair of times, and an interval from two is very wide.

_arms = functools.partial(option, "Arms")
_gates = functools.partial(option, "Gates")


@command
def bench(
    *,
    models: ModelOptions,
    drafts: Annotated[
        list[str] | None,
        _arms("--draft -md", "A model or head; lookup, mtp or none. Repeatable.", "MODEL"),
    ] = None,
    draft_tokens: Annotated[
        list[str] | None, _arms("--draft-tokens -k", "Such as 1,3,auto. Default: auto.", "LIST")
    ] = None,
    accept: Annotated[
        list[str] | None, _arms("--accept", "Of exact (default), rejection, threshold.", "LIST")
    ] = None,
    servers: Annotated[
        list[str] | None,
        _arms("--server", "A llama-server or specdec serve. Repeatable.", "NAME=URL"),
    ] = None,
    measure: MeasureOptions,
    prompt_format: Annotated[
        str | None,
        option("What to measure", "--prompt-format", "For --prompts: 'Label: {text}'.", "TEXT"),
    ] = None,
    runs: Annotated[
        int | None,
        option("What to measure", "--runs", "Default: 3, or 1 with --prompts.", "N"),
    ] = None,
    parallel: Annotated[
        str | None,
        option("What to measure", "--parallel -np", "Also measure N clients at once.", "N"),
    ] = None,
    sampling: SamplingOptions,
    reasoning: Reasoning = None,
    constraint: ConstraintOptions,
    min_speedup: Annotated[
        float | None, _gates("--min-speedup", "Fail if an arm's speed-up is below X.", "X")
    ] = None,
    baseline: Annotated[
        Path | None, _gates("--baseline", "An earlier --export to compare with.", "OLD.json")
    ] = None,
    max_regression: Annotated[
        float | None,
        _gates("--max-regression", "How far a speed-up may fall. Default: 5.", "PERCENT"),
    ] = None,
    exports: Annotated[
        list[Path] | None,
        option("Output", "--export", "Write .json, .csv, .md or .html. Repeatable.", "FILE"),
    ] = None,
    output: OutputOptions,
) -> None:
    """Measure speculation against plain decoding, and gate a CI job on the result.

    Answers have up to 48 tokens, or 128 with --prompts. The seed is 0 unless given.

    Examples:
      specdec bench --export report.html
      specdec bench -m big.gguf --draft small.gguf --draft lookup -k 2,4,auto
      specdec bench --prompts mine.jsonl --runs 3 --min-speedup 1.2
      specdec bench --limit 16 --parallel 8
      specdec bench --baseline old.json --max-regression 10
    """
    from specdec_cli.commands._settings import Flags
    from specdec_cli.display._console import ConsoleReporter
    from specdec_cli.display.bench._exports import check_exports
    from specdec_cli.engine.assembly._constraints import with_constraint
    from specdec_cli.engine.loading._files import ModelFiles
    from specdec_cli.evaluation.bench._baseline import Baseline
    from specdec_cli.evaluation.bench._benchmark import Benchmark, Schedule
    from specdec_cli.evaluation.bench._gates import Gates
    from specdec_cli.evaluation.bench._prompts import load_prompts
    from specdec_cli.evaluation.bench._server import Server
    from specdec_cli.evaluation.bench._testbed import Testbed

    check_count("--runs", runs)
    default_runs, default_tokens = _FILE_SIZE if measure.prompts else _SUITE_SIZE
    choices = itertools.product(
        _or_unset(drafts or []), _listed("-k", draft_tokens), _listed("--accept", accept)
    )
    defaults = {"max_tokens": default_tokens, "seed": 0}
    candidates = [
        Flags(
            *(models, measure, sampling),
            reasoning=reasoning,
            parallel=parallel,
            draft=draft,
            draft_tokens=k,
            accept=rule,
        ).settings(defaults=defaults)
        for draft, k, rule in choices
    ]
    read = with_constraint(candidates[0], constraint.json_schema, constraint.grammar)
    reporter = ConsoleReporter(output.quiet)
    schedule = Schedule(
        candidates=[
            each.changed(json_schema=read.json_schema, grammar=read.grammar) for each in candidates
        ],
        prompts=load_prompts(measure.prompts, measure.limit, reporter, prompt_format),
        source=measure.prompts.name if measure.prompts else "the built-in suite",
        runs=runs or default_runs,
        servers=[Server.parse(text) for text in servers or []],
        gates=Gates(min_speedup, Baseline.read(baseline) if baseline else None, max_regression),
        parallel_runs=(runs or _PARALLEL_RUNS) if parallel else 0,
    ).like_its_baseline()
    check_exports(exports or [])
    schedule.check_servers()

    files = ModelFiles(schedule.candidates[0], schedule.candidates, reporter)
    schedule = schedule.completed_by(files)
    with closing(Testbed(files, schedule.room(files))) as testbed:
        benchmark = Benchmark(schedule, testbed, reporter)
        try:
            benchmark.run()
        finally:  # What was finished outlives Ctrl-C, or a server that dies.
            report = benchmark.report()
            exports = exports or []
            if report.partial and (kept := [each for each in exports if is_same(baseline, each)]):
                reporter.notice(f"The run did not finish, so the baseline {kept[0]} stays.")
                exports = [each for each in exports if each not in kept]
            _deliver(report, exports, output)
    if report.failures:
        raise CheckFailed(
            "\n".join(f"{gate.gate} failed: {gate.arm} {gate.message}." for gate in report.failures)
        )


def _listed(flag: str, values: list[str] | None) -> list[str | None]:
    items = [item.strip() for value in values or [] for item in value.split(",")]
    if "" in items:
        raise BadInput(f"{flag} has an empty item. Separate its values with single commas.")
    return _or_unset(items)


def _or_unset(values: list[str]) -> list[str | None]:
    """A flag that was not given still makes one arm, with the profile's value or the default."""
    return [*values] if values else [None]


def _deliver(report: "Report", exports: list[Path], output: OutputOptions) -> None:
    from specdec_cli.display._console import (
        ConsoleReporter,
        print_json,
        stderr_console,
        stdout_console,
    )
    from specdec_cli.display.bench._exports import write_exports
    from specdec_cli.display.bench._terminal import show_report

    try:
        write_exports(report, exports)
    finally:  # A full disk must not cost the figures too.
        if output.json:
            print_json(report.as_json())
        if not output.quiet:
            show_report(report, stderr_console() if output.json else stdout_console())
        for warning in report.warnings:
            ConsoleReporter(quiet=True).notice(warning)
