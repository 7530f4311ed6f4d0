"""What a chat can do to its conversation: ask, ask again, take back and clear."""

from collections.abc import Callable
from contextlib import suppress
from threading import Event

from specdec_cli._errors import BadInput, Cancelled, CheckFailed
from specdec_cli.chat._messages import Message, with_answer
from specdec_cli.commands._answering import failure_of, limit_reached, run_answer
from specdec_cli.config._settings import Request
from specdec_cli.datasets._conversation import Conversation, set_system
from specdec_cli.datasets._lines import stdin_lines
from specdec_cli.display.answer._summary import print_summary_line
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._generation import Generation


class ContextFull(BadInput):
    pass


class Turns:
    def __init__(
        self, engine: Engine, request: Request, conversation: Conversation, *, quiet: bool
    ) -> None:
        self.engine, self.conversation, self.quiet = engine, conversation, quiet
        self.reporter = engine.files.reporter
        self.last: Generation | None = None
        self._request = request
        self._cleared: list[Message] = []
        self._retries = 0

    def ask(self, text: str, cancel: Event) -> None:
        """Raises `Cancelled` if it was stopped before there was anything to keep."""
        self._retries = 0
        self._answer(lambda messages: messages.append({"role": "user", "content": text}), cancel)

    def retry(self, cancel: Event) -> None:
        def drop_answer(messages: list[Message]) -> None:
            del messages[_last_question(messages, "answer again") + 1 :]
            if self._request.temperature == 0:
                self.reporter.notice("Greedy decoding gives the same answer; --temp varies it.")

        self._retries += 1
        self._answer(drop_answer, cancel)

    def undo(self) -> str:
        with self.conversation.editing() as messages:
            if self._cleared and all(each["role"] == "system" for each in messages):
                messages[:], self._cleared = self._cleared, []
                return "The cleared conversation is back."
            del messages[_last_question(messages, "take back") :]
        return "Took back your last message and its answer."

    def clear(self) -> None:
        with self.conversation.editing() as messages:
            kept = [each for each in messages if each["role"] == "system"]
            if kept != messages:
                self._cleared, messages[:] = list(messages), kept

    def _answer(self, edit: Callable[[list[Message]], None], cancel: Event) -> None:
        with self.conversation.editing() as messages:
            set_system(messages, self._request.system, self.reporter)
            edit(messages)
            generation = self._generation(messages)
            with suppress(Cancelled):
                run_answer(generation, streamed=True, quiet=self.quiet, legend=False, cancel=cancel)
            if not (generation.stats.finish_reason or generation.answer.content):
                raise Cancelled
            messages[:] = with_answer(messages, generation.answer.message())
        self.last = generation
        if not generation.stats.finish_reason:
            self.reporter.notice("Stopped. The answer is kept as far as it came; /undo drops it.")
        if problem := failure_of(generation, strict=False) or limit_reached(generation):
            self.reporter.notice(problem)
        if generation.answer.tool_calls and self._request.reasoning != "show":
            self.reporter.notice("The model called a tool; --reasoning show prints the call.")
        if not self.quiet:
            print_summary_line(generation.stats, generation.request, generation.estimated_speedup)

    def _generation(self, messages: list[Message]) -> Generation:
        files, seed = self.engine.files, self._request.seed
        request = self._request.changed(
            system=None, seed=None if seed is None else (seed + self._retries) % 2**64
        )
        prompt = files.encode(messages, request)
        if len(prompt) >= files.context_limit:
            larger = "" if files.context_limit == files.target.trained_context else " (--ctx)"
            raise ContextFull(
                f"The context is full: with this message the conversation has {len(prompt)} "
                f"tokens, and {files.context_limit}{larger} fit. The message was not added."
            )
        return Generation(self.engine, prompt, request, messages=messages)


def _last_question(messages: list[Message], action: str) -> int:
    asked = [place for place, each in enumerate(messages) if each["role"] == "user"]
    if not asked:
        raise BadInput(f"There is no message to {action}.")
    return asked[-1]


def talk_through_pipe(turns: Turns) -> None:
    """No line is a command here: piped text must not be able to read or write files."""
    incomplete = 0
    for number, line in stdin_lines():
        try:
            turns.ask(line, Event())
        except BadInput as error:
            raise BadInput(f"stdin, line {number}: {error}") from error
        incomplete += bool(turns.last and failure_of(turns.last, strict=False))
    if incomplete:
        raise CheckFailed(f"{incomplete} of the answers stopped before their JSON was complete.")
