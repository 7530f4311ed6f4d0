from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from specdec_cli.commands._options import (
    CacheOptions,
    DraftOptions,
    ModelOptions,
    OutputOptions,
    SamplingOptions,
    command,
    option,
)

if TYPE_CHECKING:
    from specdec_cli.config._settings import Settings
    from specdec_cli.decoding._tally import Tally

_PREDICTION_LIMIT = 4 << 20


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
    messages: Annotated[
        Path | None, option("Prompt", "--messages", "An OpenAI-style JSON list.", "FILE")
    ] = None,
    models: ModelOptions,
    drafting: DraftOptions,
    caching: CacheOptions,
    predict: Annotated[
        Path | None,
        option("Speculation", "--predict", "Text that the answer will resemble.", "FILE"),
    ] = None,
    sampling: SamplingOptions,
    max_tokens: Annotated[
        int | None, option("Sampling", "--max-tokens -n", "Default: 1024.", "N")
    ] = None,
    stop: Annotated[
        list[str] | None, option("Sampling", "--stop", "End before this text.", "TEXT")
    ] = None,
    explain: Annotated[bool, option("Output", "--explain", "Show each rejection.")] = False,
    trace: Annotated[
        Path | None, option("Output", "--trace", "Write a JSON line for each round.", "FILE")
    ] = None,
    output: OutputOptions,
) -> None:
    """Stream a completion, then show accepted against rejected drafts.

    Examples:
      specdec generate "Why is the sky blue?"
      specdec generate "Fix the typos." -f notes.txt --predict notes.txt
      specdec generate "Tell a story." -m model.gguf --draft small.gguf --temp 0.7
    """
    from specdec_cli._textfiles import read_text
    from specdec_cli.commands._settings import settings_from
    from specdec_cli.decoding._tally import Tally
    from specdec_cli.display._console import ConsoleReporter, print_json
    from specdec_cli.display._explain import print_rejections, rejection_records
    from specdec_cli.display._stream import open_stream
    from specdec_cli.display._summary import print_summary
    from specdec_cli.display._trace import open_trace
    from specdec_cli.engine._strategy import seed_of
    from specdec_cli.prompting._input import read_prompt

    settings = settings_from(models, drafting, caching, sampling, max_tokens=max_tokens, stop=stop)
    settings = settings.changed(seed=(seed := seed_of(settings)))
    reporter = ConsoleReporter(output.quiet)
    conversation = read_prompt(prompt or prompt_flag, files or [], messages, reporter)
    prediction = read_text(predict, limit=_PREDICTION_LIMIT, what="prediction") if predict else ""

    from specdec_cli.engine._files import ModelFiles
    from specdec_cli.engine._session import open_session, room_for

    tally, rounds = Tally(), []
    with ExitStack() as stack:
        tracer = stack.enter_context(open_trace(trace)) if trace else None
        found = ModelFiles(settings, [settings], reporter)
        label = found.tokenizer.label
        tokens = found.encode(conversation, settings)
        predicted = found.tokenizer.encode(prediction, special=False)
        session = stack.enter_context(open_session(found, room_for(found, len(tokens), settings)))
        bit_exact, kernels = session.models.bit_exact, session.models.kernels
        answer = session.generate(tokens, settings.request, predicted=predicted)
        first = next(answer)  # The prompt's progress bar must be gone before the live view opens.
        view = open_stream(
            quiet=output.quiet, explain=explain, speculating=settings.speculates, label=label
        )
        stream = None if output.json else stack.enter_context(view)
        try:
            for finished in chain([first], answer):
                tally.add(finished)
                if explain:
                    rounds.append(finished)
                if stream:
                    stream.show(finished, tally)
                if tracer:
                    tracer.write(finished, label)
        except KeyboardInterrupt:
            if output.json:  # Nothing was streamed, so this is the only copy of the text.
                print_json(
                    _result(tally, settings, len(tokens), bit_exact, kernels) | {"partial": True}
                )
            raise

    rejections = rejection_records(rounds, label)
    if output.json:
        result = _result(tally, settings, len(tokens), bit_exact, kernels)
        print_json(result | ({"rejections": rejections} if explain else {}))
    if tally.finish_reason == "length":
        reporter.notice(f"Stopped at the token limit of {settings.max_tokens}; -n raises it.")
    if tally.finish_reason == "context":
        reporter.notice(f"Stopped at the context limit of {len(tokens) + len(tally.tokens)}.")
    if explain:
        print_rejections(rejections)
    if not output.quiet:
        print_summary(tally, settings, seed=seed, bit_exact=bit_exact)


def _result(
    tally: "Tally", settings: "Settings", prompt_tokens: int, bit_exact: bool, kernels: str
) -> dict[str, Any]:
    return {
        "text": tally.text,
        "tokens": tally.tokens,
        "prompt_tokens": prompt_tokens,
        "finish_reason": tally.finish_reason,
        "seed": settings.seed,
        "accept": settings.accept,
        "lossless": settings.lossless,
        "bit_exact": bit_exact,
        "kernels": kernels,
        "stats": {
            "rounds": tally.rounds,
            "cached_tokens": tally.cached_tokens,
            "drafted": tally.total.drafted,
            "accepted": tally.total.accepted,
            "rejected": tally.total.rejected,
            "prefill_seconds": tally.prefill_seconds,
            "decode_seconds": tally.decode_seconds,
            "tokens_per_second": tally.tokens_per_second,
            "tokens_per_round": tally.tokens_per_round,
            "kept_by_threshold": tally.kept_by_threshold,
            "logprob_given_up": tally.logprob_given_up,
            "by_source": {source: vars(counts) for source, counts in tally.by_source.items()},
        },
    }
