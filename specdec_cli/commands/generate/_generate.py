from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from specdec_cli._errors import BadInput
from specdec_cli.commands._options import (
    CacheOptions,
    ConstraintOptions,
    DraftOptions,
    MaxTokens,
    ModelOptions,
    OutputOptions,
    Parallel,
    Reasoning,
    SamplingOptions,
    SessionPath,
    Stop,
    command,
    option,
)

_PREDICTION_BYTES = 4 << 20


@command
def generate(
    *,
    prompt: Annotated[
        str | None, typer.Argument(help="With no PROMPT and no --file, stdin is the prompt.")
    ] = None,
    prompt_flag: Annotated[
        str | None, option("Prompt", "--prompt -p", "The same as PROMPT.", "TEXT")
    ] = None,
    files: Annotated[
        list[Path] | None, option("Prompt", "--file -f", "Add a file; - is stdin.", "FILE")
    ] = None,
    verbatim: Annotated[
        bool, option("Prompt", "--verbatim", "Keep the blank lines at a file's ends.")
    ] = False,
    messages: Annotated[
        Path | None, option("Prompt", "--messages", "OpenAI-style messages, or a request.", "FILE")
    ] = None,
    session: SessionPath = None,
    prompts: Annotated[
        Path | None, option("Prompt", "--prompts", "Answer a set, a JSON line for each.", "FILE")
    ] = None,
    prompt_format: Annotated[
        str | None, option("Prompt", "--prompt-format", "For --prompts: 'Label: {text}'.", "TEXT")
    ] = None,
    models: ModelOptions,
    drafting: DraftOptions,
    caching: CacheOptions,
    parallel: Parallel = None,
    predict: Annotated[
        Path | None,
        option("Speculation", "--predict", "Text that the answer will resemble.", "FILE"),
    ] = None,
    sampling: SamplingOptions,
    reasoning: Reasoning = None,
    constraints: ConstraintOptions,
    max_tokens: MaxTokens = None,
    stop: Stop = None,
    strict: Annotated[
        bool, option("Output", "--strict", "Fail on a cut-off answer or an empty file.")
    ] = False,
    explain: Annotated[bool, option("Output", "--explain", "Show each rejection.")] = False,
    logprobs: Annotated[
        int | None, option("Output", "--logprobs", "In JSON, with the N likeliest tokens.", "N")
    ] = None,
    trace: Annotated[
        Path | None, option("Output", "--trace", "Write a JSON line for each round.", "FILE")
    ] = None,
    lines: Annotated[
        Path | None, option("Output", "--output", "Keep --prompts' lines here; resumes.", "FILE")
    ] = None,
    output: OutputOptions,
) -> None:
    """Stream a completion, then show accepted against rejected drafts.

    Examples:
      specdec generate "Why is the sky blue?"
      specdec generate "What is this about?" -f notes.txt
      specdec generate --prompts questions.csv --output answers.jsonl
      specdec generate "And then?" --session story.json
      specdec generate "Tell a story." -m model.gguf -md small.gguf --temp 0.7
    """
    from specdec_cli._textfiles import read_text
    from specdec_cli.commands._settings import Flags, hint_at_escapes
    from specdec_cli.commands.generate._job import Job
    from specdec_cli.config._question import read_prompt
    from specdec_cli.datasets._conversation import Conversation
    from specdec_cli.datasets._input import UnreadPipe
    from specdec_cli.display._console import ConsoleReporter
    from specdec_cli.display.answer._trace import open_trace

    if prompt is not None and prompt_flag is not None:
        raise BadInput("There are two prompts, PROMPT and -p. Give one, in quotes.")
    prompt, files = prompt_flag if prompt is None else prompt, files or []
    if prompts and (prompt is not None or files or messages or session):
        raise BadInput(
            "--prompts holds whole prompts, so it takes no PROMPT, --file, --messages or "
            "--session. Give shared text with --system."
        )
    if not prompts and lines:
        raise BadInput("--output is for --prompts. To keep one answer, redirect it: > FILE.")
    if not prompts and prompt_format is not None:
        raise BadInput("--prompt-format needs --prompts, whose records it is filled from.")
    flags = Flags(
        *(models, drafting, caching, sampling),
        reasoning=reasoning,
        max_tokens=max_tokens,
        parallel=parallel,
        stop=stop,
        logprobs=logprobs,
        explain=explain or trace is not None,
    ).constrained(constraints)
    reporter = ConsoleReporter(output.quiet)
    hint_at_escapes(stop or [], reporter)
    unread = UnreadPipe(prompt, files, reporter, messages, prompts)
    unread.check()

    prediction = read_text(predict, limit=_PREDICTION_BYTES, what="prediction") if predict else ""
    if predict and strict and not prediction.strip():
        raise BadInput(f"There is no text in {predict}, which --strict does not allow.")
    if predict and not ((settings := flags.settings()).speculates and settings.lookup):
        reporter.notice("--predict feeds lookup, which is off, so it has no effect.")

    with ExitStack() as stack:
        tracer = stack.enter_context(open_trace(trace)) if trace else None
        job = Job(flags, prediction, output, strict, explain, tracer, reporter)
        if prompts:
            from specdec_cli.config._prompt_set import PromptSet

            prompt_set = PromptSet(prompts, prompt_format)
            entries = prompt_set.read(reporter)
            from specdec_cli.commands.generate._many_answers import answer_all

            answer_all(job, prompt_set, entries, lines)
        else:
            question = read_prompt(
                prompt, files, messages, reporter, strict=strict, verbatim=verbatim
            )
            conversation = Conversation(session, reporter)
            from specdec_cli.commands.generate._one_answer import answer_one

            answer_one(job, question, conversation)
    unread.check(last=True)
