"""One edit: the prompt, the answer, the diff and, if it is wanted, the new file."""

from contextlib import closing
from itertools import chain, groupby
from textwrap import shorten
from typing import Any

from specdec_cli._errors import BadInput, CheckFailed, SpecdecError
from specdec_cli._reporter import Reporter
from specdec_cli.chat._encoder import PromptTooLong
from specdec_cli.commands._answering import limit_reached
from specdec_cli.commands._options import OutputOptions
from specdec_cli.commands.edit._document import Document
from specdec_cli.commands.edit._fences import file_in, question
from specdec_cli.config._settings import Request, Settings
from specdec_cli.display._console import ConsoleReporter, error_fields, print_aside, print_json
from specdec_cli.display._diff import print_diff
from specdec_cli.display.answer._result import result_fields
from specdec_cli.display.answer._summary import print_summary_line
from specdec_cli.engine._engine import open_engine, room_for
from specdec_cli.engine._generation import Generation
from specdec_cli.engine.loading._defaults import with_model_defaults
from specdec_cli.engine.loading._files import ModelFiles

# Unless -n says otherwise, the answer may have twice the file's tokens, and these too.
_EXTRA_TOKENS, _THOUGHT_TOKENS = 1024, 8192


def rewrite(
    document: Document, instruction: str, settings: Settings, output: OutputOptions, *, write: bool
) -> None:
    reporter = ConsoleReporter(output.quiet)
    files = ModelFiles(settings, [settings], reporter)
    request = with_model_defaults(settings, files).request
    prompt, size = _prompt(files, document, instruction, request)
    if "max_tokens" not in request.model_fields_set:
        budget = _THOUGHT_TOKENS if request.reasoning_budget is None else request.reasoning_budget
        thought = budget if files.dialogue.thought_markers(prompt) else 0
        request = request.changed(max_tokens=min(2 * size + _EXTRA_TOKENS + thought, 2**31 - 1))
    with open_engine(files, room_for(files, len(prompt), request)) as engine:
        generation = Generation(engine, prompt, request, document.text)
        _run(generation, f"Rewriting {document.path.name}", size, reporter)
        fields = result_fields(generation, explain=False)
        fields |= {"file": str(document.path), "diff": None, "written": False}
        try:
            stored = _new_text(generation, document, reporter)
            fields["diff"] = document.diff(stored)
            if write and fields["diff"]:
                document.replace(stored)
                fields["written"] = True
        except SpecdecError as error:
            _show(fields | error_fields(str(error), error.exit_code), output)
            raise
        _show(fields, output)
        if not output.quiet:
            print_summary_line(generation.stats, generation.request, generation.estimated_speedup)
    if not fields["diff"]:
        reporter.notice(f"The model changed nothing in {document.path}.")
    elif not output.quiet:
        print_aside(f"Wrote {document.path}." if write else "Nothing is written without --write.")


def _prompt(
    files: ModelFiles, document: Document, instruction: str, request: Request
) -> tuple[list[int], int]:
    """Return the prompt, and how many of its tokens are the file's. The answer must fit too."""
    limit = files.context_limit
    cure = "Edit a smaller file" if limit == files.target.trained_context else "Raise --ctx"
    refusal = (
        f"{document.path} is too long. The context must hold it twice, as question and as answer, "
        f"and has room for {limit} tokens"
    )
    content = question(document.path, document.text, instruction)
    try:
        prompt = files.encode([{"role": "user", "content": content}], request)
    except PromptTooLong:
        raise BadInput(f"{refusal}. Edit a smaller file.") from None
    size = len(files.tokenizer.encode(document.text, special=False))
    answer = min(size, request.max_tokens) if "max_tokens" in request.model_fields_set else size
    if len(prompt) + answer >= limit:
        raise BadInput(f"{refusal}, where about {len(prompt) + answer} are needed. {cure}.")
    return prompt, size


def _run(generation: Generation, title: str, size: int, reporter: Reporter) -> None:
    def is_thinking(_: object) -> bool:
        return bool(generation.reasoning_tokens and not generation.answer.content)

    with closing(generation.steps()) as steps:
        first = next(steps)  # The prompt has a progress bar of its own.
        for thinking, group in groupby(chain([first], steps), is_thinking):
            with reporter.task("Thinking") if thinking else reporter.task(title, size) as advance:
                for step in group:
                    advance(len(step.round.tokens))
            if thinking and generation.request.reasoning == "show":
                print_aside(generation.answer.reasoning or "")
    unasked = generation.request.reasoning == "hide" and generation.request.reasoning_budget is None
    if unasked and generation.reasoning_tokens > len(generation.stats.tokens) / 2:
        reporter.notice(
            f"{generation.reasoning_tokens} of the {len(generation.stats.tokens)} tokens were "
            "thoughts. --reasoning off is quicker."
        )


def _new_text(generation: Generation, document: Document, reporter: Reporter) -> str:
    try:
        if generation.stats.finish_reason != "eos":
            cause = limit_reached(generation) or "A stop text ended it."
            raise CheckFailed(f"The answer was cut off. {cause}")
        text, remarks = file_in(generation.answer.content, document.text)
        if not text.strip():
            raise CheckFailed("The model's answer is empty.")
    except CheckFailed as error:
        raise CheckFailed(f"{error} {document.path} is unchanged.") from None
    if remarks:
        reporter.notice(f"Left out the model's words around the file: {shorten(remarks, 200)}")
    if len(text) < len(document.text) / 2:
        reporter.notice("The new text is under half as long as the old. Check the diff.")
    return document.as_stored(text)


def _show(fields: dict[str, Any], output: OutputOptions) -> None:
    if output.json:
        print_json(fields)
    elif fields["diff"]:
        print_diff(fields["diff"])
