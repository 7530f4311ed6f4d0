"""The line that `chat` reads from a terminal: editing, history, pasting and completion."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import NestedCompleter, PathCompleter
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output


class _Discarded(Exception):
    """Ctrl-C, as apart from the `KeyboardInterrupt` that SIGTERM raises."""


class InputLine:
    """History stays in memory: nothing that is typed reaches the disk unasked."""

    def __init__(self, commands: Iterable[str], earlier: Sequence[str]) -> None:
        paths = PathCompleter(expanduser=True)
        self._session = PromptSession[str](
            [("bold", "> ")],
            prompt_continuation="  ",
            history=InMemoryHistory(earlier),
            completer=NestedCompleter(dict.fromkeys(commands, paths)),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            multiline=True,
            key_bindings=_keys(),
            interrupt_exception=_Discarded,
            output=create_output(always_prefer_tty=True),  # Also after `2>log` or `| tee`.
        )

    def read(self) -> str | None:
        """None after Ctrl-D. Ctrl-C gives an empty line."""
        try:
            return self._session.prompt()
        except _Discarded:
            return ""
        except EOFError:
            return None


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
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys
