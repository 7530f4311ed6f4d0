from specdec_cli.commands._options import (
    Draft,
    ModelOptions,
    OutputOptions,
    command,
)


@command
def doctor(*, models: ModelOptions, draft: Draft = None, output: OutputOptions) -> None:
    """Show the build, devices and cache; given models, how they pair and what they cost.

    Examples:
      specdec doctor
      specdec doctor --profile smollm2
    """
    from specdec_cli.commands._settings import settings_from
    from specdec_cli.display._checkup import print_checkup
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.engine._checkup import check_machine, check_models
    from specdec_cli.engine.loading._placement import place_models

    reporter = ConsoleReporter(output.quiet)
    settings = settings_from(models, draft=draft)
    checkup = check_machine()
    checkup["threads"] = settings.threads or checkup["threads"]
    if models.profile or models.target or draft:
        checkup["pair"] = check_models(settings, reporter)
    else:
        place_models(settings, reporter)
    (print_json if output.json else print_checkup)(checkup)
