from specdec_cli.commands._options import OutputOptions, command


@command
def profiles(*, output: OutputOptions) -> None:
    """List the profiles, their sizes and whether they are on disk.

    Example:
      specdec profiles --json
    """
    from specdec_cli.config._catalogue import describe
    from specdec_cli.config._profiles import list_profiles
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.display._inventory import print_profiles

    listed = [describe(profile) for profile in list_profiles(ConsoleReporter(output.quiet))]
    if output.json:
        print_json({"profiles": listed})
    else:
        print_profiles(listed)
