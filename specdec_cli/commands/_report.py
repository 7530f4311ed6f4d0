from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from specdec_cli._errors import CheckFailed, SpecdecError
from specdec_cli._reporter import Reporter
from specdec_cli.commands._options import Draft, ModelOptions, OutputOptions, command

if TYPE_CHECKING:
    from specdec_cli.config._settings import Settings
    from specdec_cli.display._private import Scrub
    from specdec_cli.evaluation.bench._testbed import Testbed

# With loading and calibration, these keep a report under ten minutes.
_VERIFY_SECONDS, _BENCH_SECONDS = 180, 180
_FEWEST_TOKENS, _TOKENS = 16, 48
_ANSWERS_FOR_EACH_CHECK = 6  # Greedy and sampled; plain and at two draft lengths.
_PROMPTS, _RUNS = 7, 2


@command
def report(*, models: ModelOptions, draft: Draft = None, output: OutputOptions) -> None:
    """Print doctor, verify and a short bench as one Markdown report, with no private paths.

    Examples:
      specdec report > report.md
      specdec report -m big.gguf --draft small.gguf --device metal
    """
    from specdec_cli.commands._settings import settings_from
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.display._private import scrubber
    from specdec_cli.display._report import failure_section

    settings = settings_from(models, draft=draft, defaults={"seed": 0})
    scrub = scrubber([*settings.target, *settings.draft], settings.rpc)
    sections: list[str] = []

    def add(section: str) -> None:
        sections.append(section)
        if not output.json:  # At once, so that it outlives a crash in a driver.
            print(section, flush=True)

    failure = None
    try:
        for section in _sections(settings, ConsoleReporter(output.quiet), scrub):
            add(section)
    except SpecdecError as error:
        failure = error
        add(failure_section(scrub(str(error))))
    if output.json:
        print_json({"passed": failure is None, "markdown": "\n".join(sections)})
    if failure:
        raise failure


def _sections(settings: "Settings", reporter: Reporter, scrub: "Scrub") -> Iterator[str]:
    from specdec_cli.display import _report
    from specdec_cli.engine._checkup import check_machine, check_models
    from specdec_cli.engine.loading._files import ModelFiles
    from specdec_cli.evaluation._verification import BUILT_IN_PROMPTS
    from specdec_cli.evaluation.bench._benchmark import Benchmark, Schedule
    from specdec_cli.evaluation.bench._prompts import load_prompts
    from specdec_cli.evaluation.bench._testbed import Testbed

    checkup = check_machine()
    yield _report.machine_section(
        checkup | {"threads": settings.threads or checkup["threads"]}, scrub
    )
    yield _report.models_section(check_models(settings, reporter), scrub)

    settings = settings.changed(max_tokens=_TOKENS)
    files = ModelFiles(settings, [settings], reporter)
    prompts = load_prompts(None, _PROMPTS)
    schedule = Schedule([settings], prompts, "the built-in suite", _RUNS).completed_by(files)
    longest = max(len(files.encode(each.messages, settings)) for each in BUILT_IN_PROMPTS)
    files.check_fits(longest)
    with closing(Testbed(files, max(schedule.room(files), longest + _TOKENS))) as testbed:
        section, mismatch = _verified(testbed, schedule.candidates[0])
        yield section
        benchmark = Benchmark(schedule, testbed, reporter)
        benchmark.run(_BENCH_SECONDS)
        measured = benchmark.report()
    yield _report.bench_section(measured, scrub)
    failures = [mismatch, *(f"{gate.arm} {gate.message}." for gate in measured.failures)]
    if any(failures):
        raise CheckFailed("\n".join(filter(None, failures)))


def _verified(testbed: "Testbed", settings: "Settings") -> tuple[str, str | None]:
    """Return the section, and what differed. A slow model gets fewer and shorter answers."""
    from specdec_cli.display._report import verify_section
    from specdec_cli.display._verification import failure_text
    from specdec_cli.evaluation._verification import BUILT_IN_PROMPTS, verify

    files = testbed.files
    # Wrong guesses at a fixed draft length can make an answer take twice as long.
    token_seconds = 2 * _ANSWERS_FOR_EACH_CHECK * min(testbed.models.cost_curve().values())
    affordable = int(_VERIFY_SECONDS / token_seconds)
    chosen = BUILT_IN_PROMPTS[: max(affordable // _TOKENS, 1)]
    settings = settings.changed(max_tokens=min(max(affordable, _FEWEST_TOKENS), _TOKENS))
    prompts = [files.encode(prompt.messages, settings) for prompt in chosen]
    checks, _ = verify(testbed.engine, prompts, settings, 1, files.reporter, batched_cases=0)
    return verify_section(checks), failure_text(checks, testbed.models.bit_exact)
