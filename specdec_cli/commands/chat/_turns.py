"""What a chat can do to its conversation: ask, ask again, take back and replace."""

from collections.abc import Callable
from contextlib import suppress
from itertools import dropwhile, takewhile
from threading import Event

from specdec_cli._errors import BadInput, Cancelled, CheckFailed
from specdec_cli.chat._messages import Message, check_values, with_answer
from specdec_cli.commands._answering import (
    failure_of,
    limit_reached,
    run_answer,
    with_thoughts_hidden_by_default,
)
from specdec_cli.commands.chat._preferences import Preferences
from specdec_cli.config._settings import Request
from specdec_cli.datasets._conversation import Conversation, set_system
from specdec_cli.datasets._lines import stdin_lines
from specdec_cli.display._console import print_aside
from specdec_cli.display.answer._painters import ReadingPainter
from specdec_cli.display.answer._summary import print_summary_line
from specdec_cli.engine._engine import Engine
from specdec_cli.engine._generation import Generation
from specdec_cli.engine.assembly._constraints import is_constrained

_RETRY_TEMPERATURE = 0.8


class ContextFull(BadInput):
    pass


class Turns:
    def __init__(
        self, engine: Engine, preferences: Preferences, conversation: Conversation, *, quiet: bool
    ) -> None:
        self.engine, self.conversation, self.quiet = engine, conversation, quiet
        self.reporter = engine.files.reporter
        self.last: Generation | None = None
        self.preferences = preferences
        self._system = preferences.request.system  # From --system, until /system replaces it.
        # The messages before each /clear or /load, and the turns that took their place.
        self._replaced: list[tuple[list[Message], list[Message]]] = []
        self._retries = 0

    def ask(self, text: str, cancel: Event) -> None:
        """Raises `Cancelled` if it was stopped before there was anything to keep."""
        self._retries = 0
        self._answer(lambda messages: messages.append({"role": "user", "content": text}), cancel)

    def retry(self, cancel: Event) -> None:
        def drop_answer(messages: list[Message]) -> None:
            del messages[_last_question(messages, "answer again") + 1 :]
            if self.preferences.request.temperature == 0 and not self.quiet:
                print_aside(f"Sampling at temperature {_RETRY_TEMPERATURE}, for another answer.")

        self._retries += 1
        self._answer(drop_answer, cancel)

    def undo(self) -> str:
        with self.conversation.editing() as messages:
            if self._replaced and self._replaced[-1][1] == list(dropwhile(_is_system, messages)):
                messages[:], _ = self._replaced.pop()
                return "The earlier conversation is back."
            del messages[_last_question(messages, "take back") :]
        return "Took back your last message and its answer."

    def clear(self) -> None:
        self.replace(lambda messages: list(filter(_is_system, messages)))

    def replace(self, change: Callable[[list[Message]], list[Message]]) -> None:
        """Put other messages in the conversation's place. `undo` brings the old ones back."""
        with self.conversation.editing() as messages:
            if (new := change(messages)) != messages:
                self._replaced.append((list(messages), list(dropwhile(_is_system, new))))
                messages[:] = new

    @property
    def system(self) -> str | None:
        if self._system is not None:
            return self._system
        opening = takewhile(_is_system, self.conversation.messages)
        return "\n\n".join(each["content"] for each in opening) or None

    def set_system(self, text: str) -> None:
        """An empty text removes the system message."""
        check_values(text, "The system message")
        with self.conversation.editing() as messages:
            opening = [{"role": "system", "content": text}] if text else []
            messages[:] = [*opening, *dropwhile(_is_system, messages)]
        self._system = None

    def _answer(self, edit: Callable[[list[Message]], None], cancel: Event) -> None:
        with self.conversation.editing() as messages:
            set_system(messages, self._system, self.reporter)
            edit(messages)
            generation = self._generation(messages)
            with suppress(Cancelled):
                run_answer(
                    generation,
                    streamed=True,
                    quiet=self.quiet,
                    legend=False,
                    painter=self._painter(generation.request),
                    cancel=cancel,
                )
            if not (generation.stats.finish_reason or generation.answer.content):
                raise Cancelled
            messages[:] = with_answer(messages, generation.answer.message())
        self.last = generation
        if not generation.stats.finish_reason:
            self.reporter.notice("Stopped. The answer is kept as far as it came; /undo drops it.")
        if problem := failure_of(generation, strict=False) or limit_reached(generation):
            self.reporter.notice(problem)
        for call in generation.answer.tool_calls:
            self.reporter.notice(
                "The model called {name} with {arguments}.".format(**call["function"])
            )
        if self.preferences.switches["summary"]:
            print_summary_line(generation.stats, generation.request, generation.estimated_speedup)

    def _painter(self, request: Request) -> ReadingPainter | None:
        if self.preferences.switches["show_guesses"]:
            return None
        is_prose = not (request.raw or is_constrained(request))
        return ReadingPainter(thoughts=request.reasoning == "show", markdown=is_prose)

    def _generation(self, messages: list[Message]) -> Generation:
        files, request = self.engine.files, self.preferences.request
        request = with_thoughts_hidden_by_default(request).changed(system=None, logprobs=None)
        if self._retries:
            request = request.changed(
                seed=None if request.seed is None else (request.seed + self._retries) % 2**64,
                temperature=request.temperature or _RETRY_TEMPERATURE,
            )
        prompt = files.encode(messages, request)
        if len(prompt) >= files.context_limit:
            larger = "" if files.context_limit == files.target.trained_context else " (--ctx)"
            raise ContextFull(
                f"The context is full: with this message the conversation has {len(prompt)} "
                f"tokens, and {files.context_limit}{larger} fit. The message was not added."
            )
        return Generation(self.engine, prompt, request, messages=messages)


def _is_system(message: Message) -> bool:
    return bool(message["role"] == "system")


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
