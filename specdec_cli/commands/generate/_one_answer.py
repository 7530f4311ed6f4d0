"""`generate` with one prompt, which may continue a `--session`."""

from itertools import takewhile

from specdec_cli._errors import CheckFailed
from specdec_cli._reporter import Reporter
from specdec_cli.chat._messages import with_answer
from specdec_cli.commands._answering import (
    failure_of,
    limit_reached,
    print_stats,
    run_answer,
    with_thoughts_hidden_by_default,
)
from specdec_cli.commands.generate._job import Job
from specdec_cli.config._question import Question, body_beside_messages
from specdec_cli.config._settings import Request
from specdec_cli.datasets._conversation import Conversation, set_system
from specdec_cli.display._console import error_fields, print_json
from specdec_cli.display.answer._explain import print_rejections, rejection_records
from specdec_cli.display.answer._result import result_fields
from specdec_cli.engine._engine import open_engine, room_for
from specdec_cli.engine._generation import Generation
from specdec_cli.engine.assembly._constraints import check_constraint
from specdec_cli.engine.loading._defaults import with_model_defaults
from specdec_cli.engine.loading._files import ModelFiles


def answer_one(job: Job, question: Question, conversation: Conversation) -> None:
    kept = body_beside_messages(conversation.other_keys, str(conversation.path), job.reporter)
    settings = job.flags.settings(kept.values | question.values)
    check_constraint(settings)
    files = ModelFiles(settings, [settings], job.reporter)
    request = with_model_defaults(settings, files).request
    if not job.output.json:
        request = _for_text(request, job.reporter)
    with conversation.editing() as messages:
        # The same --messages, given to each follow-up, must not pile up its system text.
        known = list(takewhile(lambda each: each["role"] == "system", messages))
        messages += [each for each in question.messages if each not in known]
        if conversation.path:
            set_system(messages, request.system, job.reporter)
            request = request.changed(system=None)
        prompt = files.encode(messages, request)
        with open_engine(files, room_for(files, len(prompt), request)) as engine:
            prediction = job.prediction or question.prediction or kept.prediction
            generation = Generation(engine, prompt, request, prediction, messages)
            _run(job, generation)
            _report(job, generation)
        if failure := failure_of(generation, strict=job.strict):
            unchanged = f" {conversation.path} is unchanged." if conversation.path else ""
            raise CheckFailed(failure + unchanged)
        if tools := question.values.get("tools"):  # The run with a call's result needs them too.
            conversation.other_keys["tools"] = list(tools)
        messages[:] = with_answer(messages, generation.answer.message())


def _for_text(request: Request, reporter: Reporter) -> Request:
    if request.logprobs is not None:
        reporter.notice("Only --json and --prompts show logprobs.")
    return with_thoughts_hidden_by_default(request).changed(logprobs=None)


def _run(job: Job, generation: Generation) -> None:
    output = job.output
    try:
        run_answer(
            generation,
            streamed=not output.json,
            quiet=output.quiet,
            explain=job.explain,
            trace=job.trace,
        )
    except KeyboardInterrupt:
        if output.json and generation.rounds:  # This is the only copy of the text.
            print_json(result_fields(generation, explain=False) | {"partial": True})
        raise
    if output.json:
        failure = failure_of(generation, strict=job.strict)
        error = error_fields(failure, CheckFailed.exit_code) if failure else {}
        print_json(result_fields(generation, explain=job.explain) | error)


def _report(job: Job, generation: Generation) -> None:
    request, engine = generation.request, generation.engine
    if (limit := limit_reached(generation)) and not failure_of(generation, strict=job.strict):
        job.reporter.notice(limit)
    if generation.answer.tool_calls and request.reasoning != "show" and not job.output.json:
        job.reporter.notice("The model called a tool; --json shows the call.")
    if job.explain:
        print_rejections(rejection_records(generation.rounds, engine.files.tokenizer.label))
    if not job.output.quiet:
        print_stats(generation)
