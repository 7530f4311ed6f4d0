"""Showing one answer as it is written, for `generate` and `chat`."""

from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from threading import Event

from specdec_cli.decoding._records import Round
from specdec_cli.display.answer._stream import open_stream
from specdec_cli.display.answer._trace import Trace
from specdec_cli.engine._constraints import is_complete
from specdec_cli.engine._generation import Generation, Step


def run_answer(
    generation: Generation,
    *,
    streamed: bool,
    quiet: bool = False,
    explain: bool = False,
    legend: bool = True,
    trace: Trace | None = None,
    cancel: Event | None = None,
) -> None:
    request, label = generation.request, generation.engine.files.tokenizer.label
    view = open_stream(
        quiet=quiet, explain=explain, speculating=request.speculates, label=label, legend=legend
    )
    with ExitStack() as stack:
        steps = stack.enter_context(closing(generation.steps(cancel)))
        first = next(steps)  # The prompt's progress bar must be gone before the live view opens.
        stream = stack.enter_context(view) if streamed else None
        for step in chain([first], steps):
            if stream:
                shown = step.round if request.reasoning == "show" else _without_thoughts(step)
                stream.show(shown, generation.tally)
            if trace:
                trace.write(step.round, label)


def _without_thoughts(step: Step) -> Round:
    texts = ["".join(part.text for part in parts if part.kind == "content") for parts in step.parts]
    return replace(step.round, texts=tuple(texts))


def limit_reached(generation: Generation) -> str | None:
    tally = generation.tally
    thinking = generation.answer.reasoning and not generation.answer.content
    when = ", while the model was still thinking" if thinking else ""
    if tally.finish_reason == "length":
        return f"Stopped at the token limit of {generation.request.max_tokens}{when}; -n raises it."
    if tally.finish_reason == "context":
        return (
            f"Stopped at the context limit of {len(generation.prompt) + len(tally.tokens)}{when}."
        )
    return None


def failure_of(generation: Generation, *, strict: bool) -> str | None:
    """Why a script must not use this answer. Half of a JSON value is never a result."""
    limit = limit_reached(generation)
    if generation.request.json_schema is not None and not is_complete(
        generation.request, generation.tally.finish_reason
    ):
        return f"The answer is not complete JSON. {limit or 'A --stop text ended it.'}"
    return f"The answer was cut off. {limit}" if strict and limit else None
