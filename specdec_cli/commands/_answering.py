"""Showing one answer as it is written, for `generate` and `chat`."""

from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from threading import Event

from specdec_cli.config._settings import Request
from specdec_cli.decoding._records import Round
from specdec_cli.display.answer._painters import Painter
from specdec_cli.display.answer._stream import open_stream
from specdec_cli.display.answer._summary import print_summary
from specdec_cli.display.answer._trace import Trace
from specdec_cli.engine._generation import Generation, Step
from specdec_cli.engine.assembly._constraints import is_complete


def with_thoughts_hidden_by_default(request: Request) -> Request:
    """Under a schema or grammar a program reads stdout, so thoughts appear only if asked for."""
    constrained = request.json_schema is not None or request.grammar is not None
    if constrained and "reasoning" not in request.model_fields_set:
        return request.changed(reasoning="hide")
    return request


def run_answer(
    generation: Generation,
    *,
    streamed: bool,
    quiet: bool = False,
    explain: bool = False,
    legend: bool = True,
    painter: Painter | None = None,
    trace: Trace | None = None,
    cancel: Event | None = None,
) -> None:
    request, label = generation.request, generation.engine.files.tokenizer.label
    view = open_stream(
        quiet=quiet,
        explain=explain,
        speculating=request.speculates,
        label=label,
        legend=legend,
        painter=painter,
    )
    with ExitStack() as stack:
        steps = stack.enter_context(closing(generation.steps(cancel)))
        first = next(steps)  # The prompt's progress bar must be gone before the live view opens.
        stream = stack.enter_context(view) if streamed else None
        for step in chain([first], steps):
            if stream:
                shown = step.round if request.reasoning == "show" else _without_thoughts(step)
                stream.show(shown, generation.stats, [*chain(*step.parts)])
            if trace:
                trace.write(step.round, label)


def _without_thoughts(step: Step) -> Round:
    texts = ["".join(part.text for part in parts if part.kind == "content") for parts in step.parts]
    return replace(step.round, texts=tuple(texts))


def print_stats(generation: Generation) -> None:
    print_summary(
        generation.stats,
        generation.request,
        seed=generation.request.seed,
        bit_exact=generation.engine.models.bit_exact,
        speedup=generation.estimated_speedup,
        model=generation.engine.files.target_argument,
    )


def limit_reached(generation: Generation) -> str | None:
    """Return a notice if a limit cut the answer off."""
    stats, answer = generation.stats, generation.answer
    if stats.finish_reason == "length":
        limit, cures = f"token limit of {generation.request.max_tokens}", ["-n raises it"]
    elif stats.finish_reason == "context":
        limit, cures = f"context limit of {len(generation.prompt) + len(stats.tokens)}", []
    else:
        return None
    if answer.reasoning and not answer.content:
        limit += ", while the model was still thinking"
        cures.append("--reasoning-budget N ends a thought after N tokens")
    return f"Stopped at the {limit}{'; ' if cures else ''}{', and '.join(cures)}."


def failure_of(generation: Generation, *, strict: bool) -> str | None:
    """Why a script must not use this answer. Half of a JSON value is never a result."""
    limit = limit_reached(generation)
    if generation.request.json_schema is not None and not is_complete(
        generation.request, generation.stats.finish_reason
    ):
        return f"The answer is not complete JSON. {limit or 'A --stop text ended it.'}"
    return f"The answer was cut off. {limit}" if strict and limit else None
