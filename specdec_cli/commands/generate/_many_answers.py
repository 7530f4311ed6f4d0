"""`generate --prompts`: one load, and a JSON line for each prompt."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specdec_cli._errors import CheckFailed, EnvironmentFailure
from specdec_cli.commands.generate._job import Job
from specdec_cli.commands.generate._output_file import OutputFile, Stamp, open_output, stamp_of
from specdec_cli.commands.generate._record_answers import Line, answers_in_order
from specdec_cli.config._prompt_set import Entry, PromptSet
from specdec_cli.config._settings import Request, Settings
from specdec_cli.display._console import print_aside, print_json
from specdec_cli.engine._engine import open_engine, room_for
from specdec_cli.engine.loading._defaults import with_model_defaults
from specdec_cli.engine.loading._files import ModelFiles

_DRAFTING = {"draft", "lookup", "draft_tokens"}  # Under `--accept exact` they change no token.
_LOADING = {"ctx", "kernels", "bit_exact"}  # Of the load options, these can.


@dataclass
class _Totals:
    records: int | None  # In the set, if that is known.
    done: int = 0
    failed: int = 0
    cut_off: int = 0
    first_failure: str = ""

    def add(self, line: Line) -> None:
        self.done += 1
        if "error" in line:
            self.fail(line["index"], line["error"]["message"])
        else:
            turns = [line, *line.get("follow_ups", [])]
            self.cut_off += any(each["finish_reason"] in ("length", "context") for each in turns)

    def fail(self, index: int, message: str) -> None:
        self.failed += 1
        self.first_failure = self.first_failure or f"index {index}: {message}"

    def __str__(self) -> str:
        among = "the" if self.records is None else self.records
        return f"{self.done} of {among} prompts {'is' if self.done == 1 else 'are'} done"


def answer_all(job: Job, prompts: PromptSet, entries: Iterator[Entry], path: Path | None) -> None:
    """Answer the entries, into the file at `path` or else to stdout."""
    totals = _Totals(prompts.count())
    with ExitStack() as stack:
        output = stack.enter_context(open_output(path)) if path else None
        for index, earlier in output.earlier.items() if output else ():
            totals.done += 1
            if earlier.failed:
                totals.fail(index, f"see its line in {path}, and delete that to try it again.")
        try:
            _answer(job, prompts, entries, output, totals)
        except (KeyboardInterrupt, EnvironmentFailure):
            job.reporter.notice(
                f"{totals}. Run the same command again to finish."
                if output
                else f"{totals}. With --output FILE, a job can go on from where it stopped."
            )
            raise
    if totals.cut_off:
        job.reporter.notice(
            f"{totals.cut_off} of the answers stopped at a limit; see finish_reason."
        )
    if totals.failed:
        raise CheckFailed(
            f"{totals.failed} of {totals.done} prompts failed, first {totals.first_failure}"
        )
    if not job.output.quiet:
        print_aside(f"Answered {totals.done} of {totals.done} prompts{f' in {path}' * bool(path)}.")


def _answer(
    job: Job,
    prompts: PromptSet,
    entries: Iterator[Entry],
    output: OutputFile | None,
    totals: _Totals,
) -> None:
    settings = job.flags.settings()
    files = ModelFiles(settings, [settings], job.reporter)
    defaults = with_model_defaults(settings, files).model_dump(exclude_unset=True)

    def settings_for(entry: Entry) -> Settings:
        return job.flags.settings(entry.question.values if entry.question else None, defaults)

    def stamp(entry: Entry) -> Stamp:
        own: dict[str, object] = {
            "prompt_format": prompts.format and prompts.format.text,
            "target": files.target.fingerprint,
            "strict": job.strict,
            "explain": job.explain,
        }
        settings = settings_for(entry)
        if settings.accept != "exact":
            own["prediction"] = job.prediction or (entry.question and entry.question.prediction)
        given = {name: value for name, value in own.items() if value}
        return stamp_of(entry, given | _shaping_answers(settings))

    if output:
        entries = output.unanswered(entries, stamp)
        if totals.done == totals.records:
            return
        if totals.done:
            job.reporter.notice(f"{totals} in {output.path}. Going on with the rest.")
            if job.trace:
                job.trace.clears_first = False
    with ExitStack() as stack:
        engine = stack.enter_context(open_engine(files, room_for(files, 0, settings), batched=True))
        advance = None
        if output or not sys.stdout.isatty():  # Else a bar would be drawn over the lines.
            left = totals.records and totals.records - totals.done
            advance = stack.enter_context(job.reporter.task("Answering", left))
        lines = answers_in_order(job, engine, entries, lambda entry: settings_for(entry).request)
        for entry, line in stack.enter_context(closing(lines)):
            if output:
                output.write(line | {"job": stamp(entry)})
            else:
                print_json(line)
            totals.add(line)
            if advance:
                advance(1)


def _shaping_answers(settings: Settings) -> dict[str, Any]:
    """The settings that can change an answer, without those that are at their defaults."""
    names = {*Request.model_fields, *_LOADING} - {"explain"}
    names -= _DRAFTING if settings.accept == "exact" else set()
    return settings.model_dump(mode="json", include=names, exclude_defaults=True)
