import sys
from typing import Annotated

from specdec_cli.commands._options import (
    CacheOptions,
    ConstraintOptions,
    DraftOptions,
    ModelOptions,
    Quiet,
    Reasoning,
    SamplingOptions,
    SessionPath,
    Stop,
    Verbose,
    command,
    option,
)

# A thinking model can use up `generate`'s limit before it has begun to answer.
_DEFAULTS = {"sampling": "model", "max_tokens": 8192}


@command
def chat(
    *,
    session: SessionPath = None,
    models: ModelOptions,
    drafting: DraftOptions,
    caching: CacheOptions,
    sampling: SamplingOptions,
    reasoning: Reasoning = None,
    constraints: ConstraintOptions,
    max_tokens: Annotated[
        int | None, option("Sampling", "--max-tokens -n", "For each answer. Default: 8192.", "N")
    ] = None,
    stop: Stop = None,
    show_guesses: Annotated[
        bool, option("Output", "--show-guesses", "Colour each token by who guessed it.")
    ] = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Hold a conversation. From a pipe, each line is one turn.

    Examples:
      specdec chat
      specdec chat -m model.gguf --session trip.json
      specdec chat -q < questions.txt
    """
    from specdec_cli.commands._settings import Flags, hint_at_escapes
    from specdec_cli.config._question import body_beside_messages
    from specdec_cli.datasets._conversation import Conversation
    from specdec_cli.display._console import ConsoleReporter

    reporter = ConsoleReporter(quiet)
    groups = models, drafting, caching, sampling
    flags = Flags(*groups, reasoning=reasoning, max_tokens=max_tokens, stop=stop)
    hint_at_escapes(stop or [], reporter)
    conversation = Conversation(session, reporter)
    kept = body_beside_messages(conversation.other_keys, str(session), reporter)
    on_terminal = bool(sys.stdin and sys.stdin.isatty())
    defaults = _DEFAULTS if on_terminal else {**_DEFAULTS, "reasoning": "hide"}
    settings = flags.constrained(constraints).settings(kept.values, defaults)

    from specdec_cli.commands.chat._commands import talk_on_terminal
    from specdec_cli.commands.chat._preferences import Preferences
    from specdec_cli.commands.chat._turns import Turns, talk_through_pipe
    from specdec_cli.engine._engine import open_engine, room_for
    from specdec_cli.engine.loading._defaults import with_model_defaults
    from specdec_cli.engine.loading._files import ModelFiles

    files = ModelFiles(settings, [settings], reporter)
    request = with_model_defaults(settings, files).request
    preferences = Preferences(request, show_guesses=show_guesses, summary=not quiet)
    with open_engine(files, room_for(files, 0, request)) as loaded:
        turns = Turns(loaded, preferences, conversation, quiet=quiet)
        if on_terminal:
            talk_on_terminal(turns)
        else:
            talk_through_pipe(turns)
