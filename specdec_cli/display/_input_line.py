"""The line that `chat` reads from a terminal: editing, history, pasting and completion."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from specdec_cli.display._console import print_aside

# A message, or the text of a command, that starts with three quotes and has not yet ended.
_OPEN_QUOTES = re.compile(r'(/[a-z ]+)?"""(?!.*""")', re.DOTALL)
# The menu takes the terminal's own colours, and so suits dark and light themes.
_MENU = {
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:default reverse",
    "completion-menu.meta.completion": "bg:default fg:default",
    "completion-menu.meta.completion.current": "bg:default fg:default",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:default",
}


class Usage(NamedTuple):
    """What help and completion say about a slash command."""

    argument: str  # As the help writes it. `FILE` completes paths.
    summary: str
    choices: Mapping[str, Sequence[str]] = {}  # The first words of the argument, and their seconds.


class _Discarded(Exception):
    """Ctrl-C, as apart from the `KeyboardInterrupt` that SIGTERM raises."""


class InputLine:
    """History stays in memory: nothing that is typed reaches the disk unasked."""

    def __init__(self, commands: Mapping[str, Usage], earlier: Sequence[str]) -> None:
        self._session: PromptSession[str] = PromptSession(
            [("bold", "> ")],
            prompt_continuation="  ",
            history=InMemoryHistory(earlier),
            completer=_CommandCompleter(commands),
            complete_while_typing=Condition(lambda: self._typed.startswith("/")),
            reserve_space_for_menu=len(commands) + 1,
            style=Style.from_dict(_MENU),
            multiline=True,
            key_bindings=_keys(),
            interrupt_exception=_Discarded,
            output=create_output(always_prefer_tty=True),  # Also after `2>log` or `| tee`.
        )

    def read(self) -> str | None:
        """Return None after Ctrl-D. Ctrl-C gives an empty line."""
        try:
            return self._session.prompt()
        except _Discarded:
            if not self._typed:
                print_aside("Ctrl-D or /exit leaves the chat.")
            return ""
        except EOFError:
            return None

    @property
    def _typed(self) -> str:
        return self._session.default_buffer.text


class _CommandCompleter(Completer):
    def __init__(self, commands: Mapping[str, Usage]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        name, space, argument = document.text_before_cursor.partition(" ")
        *before, word = argument.split(" ")
        if name and not space:
            for command, usage in self._commands.items():
                if command.startswith(name):
                    yield Completion(command, -len(name), display_meta=usage.summary)
        elif name in self._commands and self._commands[name].argument == "FILE":
            yield from PathCompleter(expanduser=True).get_completions(Document(argument), event)
        elif name in self._commands:
            choices = self._commands[name].choices
            offered = choices.get(" ".join(before), ()) if before else choices
            yield from (Completion(each, -len(word)) for each in offered if each.startswith(word))


@contextmanager
def typing_hidden() -> Iterator[None]:
    """An echo, if only of ^C, would break into the answer. What is typed waits for `read`."""
    if sys.platform == "win32":  # It echoes only while a program reads.
        yield
        return
    import termios

    before, silent = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    silent[3] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, silent)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif _OPEN_QUOTES.match(buffer.text):
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys
