"""`generate --prompts`: one load, and a JSON line for each prompt."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from specdec_cli._errors import CheckFailed, SpecdecError
from specdec_cli._reporter import SilentReporter
from specdec_cli.chat._messages import with_answer
from specdec_cli.commands._answering import failure_of, run_answer
from specdec_cli.commands.generate._job import Job
from specdec_cli.config._prompt_set import Entry, read_prompt_set
from specdec_cli.datasets._sources import STDIN
from specdec_cli.display._console import error_fields, print_aside, print_json
from specdec_cli.display.answer._result import result_fields
from specdec_cli.engine._constraints import check_constraint
from specdec_cli.engine._defaults import with_model_defaults
from specdec_cli.engine._engine import Engine, open_engine, room_for
from specdec_cli.engine._files import ModelFiles
from specdec_cli.engine._generation import Generation

_COUNTED_BYTES = 4 << 20


def answer_all(job: Job, entries: Iterable[Entry], source: Path) -> None:
    settings = job.flags.settings()
    files = ModelFiles(settings, [settings], job.reporter)
    defaults = with_model_defaults(settings, files).model_dump(exclude_unset=True)
    # On a terminal the lines show the progress, and a bar would be drawn over them.
    progress = (
        nullcontext(lambda amount: None)
        if sys.stdout.isatty()
        else job.reporter.task("Answering", _count(source))
    )
    answered = failed = cut_off = 0
    first_failure = ""
    with open_engine(files, room_for(files, 0, settings)) as engine, progress as advance:
        for entry in entries:
            line: dict[str, Any] = {"index": entry.index}
            if entry.id is not None:
                line["id"] = entry.id
            try:
                _answer_into(line, job, engine, entry, defaults)
            except SpecdecError as error:
                line |= error_fields(str(error), error.exit_code)
                failed += 1
                first_failure = first_failure or f"index {entry.index}: {error}"
            else:
                answered += 1
                turns = [line, *line.get("follow_ups", [])]
                cut_off += any(each["finish_reason"] in ("length", "context") for each in turns)
            print_json(line)
            advance(1)
    if cut_off:
        job.reporter.notice(f"{cut_off} of the answers stopped at a limit; see finish_reason.")
    if failed:
        raise CheckFailed(f"{failed} of {answered + failed} prompts failed, first {first_failure}")
    if not job.output.quiet:
        print_aside(f"Answered {answered} of {answered} prompts.")


def _count(source: Path) -> int | None:
    """For the time left. A pipe can be read only once, and a large file is not worth it."""
    if source == STDIN or not source.is_file() or source.stat().st_size > _COUNTED_BYTES:
        return None
    return sum(1 for _ in read_prompt_set(source, SilentReporter()))


def _answer_into(
    line: dict[str, Any], job: Job, engine: Engine, entry: Entry, defaults: dict[str, Any]
) -> None:
    """What was answered before a failure stays in the line."""
    if entry.error:
        raise entry.error
    assert entry.question
    request = job.flags.settings(entry.question.values, defaults).request
    check_constraint(request)
    messages, prediction = entry.question.messages, job.prediction or entry.question.prediction
    for follow_up in [None, *entry.later_turns]:
        if follow_up is not None:
            messages = [*messages, {"role": "user", "content": follow_up}]
        prompt = engine.files.encode(messages, request)
        generation = Generation(engine, prompt, request, prediction, messages)
        run_answer(generation, streamed=False, trace=job.trace)
        fields = result_fields(generation, explain=job.explain)
        if follow_up is None:
            line |= fields
        else:
            line.setdefault("follow_ups", []).append(fields)
        if failure := failure_of(generation, strict=job.strict):
            raise CheckFailed(failure)
        messages = with_answer(messages, generation.answer.message())
