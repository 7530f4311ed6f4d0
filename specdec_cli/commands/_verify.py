from dataclasses import asdict
from typing import Annotated

from specdec_cli._errors import CheckFailed
from specdec_cli.commands._options import (
    ConstraintOptions,
    DraftOptions,
    MeasureOptions,
    ModelOptions,
    OutputOptions,
    SamplingOptions,
    check_count,
    command,
    option,
)


@command
def verify(
    *,
    models: ModelOptions,
    drafting: DraftOptions,
    sampling: SamplingOptions,
    constraint: ConstraintOptions,
    measure: MeasureOptions,
    runs: Annotated[
        int, option("What to measure", "--runs", "Seeds to sample with. Default: 1.", "N")
    ] = 1,
    output: OutputOptions,
) -> None:
    """Check on these models and this machine that speculation and batching change nothing.

    Examples:
      specdec verify
      specdec verify -m model.gguf --draft small.gguf --no-bit-exact
    """
    from specdec_cli.commands._settings import settings_from
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.display._verification import failure_text, print_verification
    from specdec_cli.engine._engine import open_engine
    from specdec_cli.engine.assembly._constraints import with_constraint
    from specdec_cli.engine.assembly._strategy import seed_of
    from specdec_cli.engine.loading._defaults import with_model_defaults
    from specdec_cli.engine.loading._files import ModelFiles
    from specdec_cli.evaluation import _verification
    from specdec_cli.evaluation.bench._prompts import load_prompts

    check_count("--runs", runs)
    settings = settings_from(models, drafting, sampling, measure, defaults={"max_tokens": 96})
    settings = with_constraint(settings, constraint.json_schema, constraint.grammar)
    settings = settings.changed(seed=seed_of(settings))
    reporter = ConsoleReporter(output.quiet)
    prompts = _verification.BUILT_IN_PROMPTS[: measure.limit]
    if measure.prompts:
        prompts = load_prompts(measure.prompts, measure.limit, reporter)
    files = ModelFiles(settings, [settings], reporter)
    settings = with_model_defaults(settings, files)
    encoded = [files.encode(prompt.messages, prompt.request(settings)) for prompt in prompts]
    files.check_fits(longest := max(map(len, encoded)))
    with open_engine(files, longest + settings.max_tokens, isolated=True) as engine:
        bit_exact = engine.models.bit_exact
        alone, batched = _verification.verify(engine, encoded, settings, runs, reporter)

    comparisons = alone + batched
    context = max(each.context for each in comparisons)
    difference = max(each.max_logit_difference for each in comparisons)
    if output.json:
        print_json(
            {
                "identical": not any(each.mismatch for each in comparisons),
                "prompts": len(prompts),
                "tokens": sum(each.tokens for each in alone),
                "max_logit_difference": difference,
                "longest_context": context,
                "bit_exact": bit_exact,
                "seed": settings.seed,
                "comparisons": [asdict(each) for each in alone],
                "batched": [asdict(each) for each in batched],
            }
        )
    else:
        print_verification(alone, batched, settings.seed)
    if context <= _verification.KERNEL_BOUNDARY:
        reporter.notice(
            f"The longest context was {context} tokens. Attention changes kernel after "
            f"{_verification.KERNEL_BOUNDARY}: use longer prompts or a larger -n to cover that."
        )
    if not any(each.drafted for each in comparisons):
        reporter.notice("Nothing was drafted, so this compared plain decoding with itself.")
    if failure := failure_text(comparisons, bit_exact):
        raise CheckFailed(failure)
