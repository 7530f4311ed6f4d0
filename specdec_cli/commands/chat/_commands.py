"""A chat on a terminal: its slash commands, and a Ctrl-C that stops only the answer."""

import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from specdec_cli._errors import BadInput, Cancelled, EnvironmentFailure
from specdec_cli.commands.chat._turns import ContextFull, Turns
from specdec_cli.datasets._input import read_conversation
from specdec_cli.datasets._sources import STDIN, read_source
from specdec_cli.display._console import print_aside, print_error
from specdec_cli.display._input_line import InputLine, typing_hidden
from specdec_cli.display.answer._summary import print_summary

_HELP = """\
/retry       Answer the last message again.
/undo        Take back the last message and its answer, or a /clear.
/clear       Start anew, with the same system message.
/file FILE   Add a text file to your next message.
/save FILE   Write the conversation; --session FILE continues it.
/stats       Show the last answer's guesses and speed.
/exit        Leave. So does Ctrl-D.

Enter sends. Alt-Enter, or \\ and Enter, starts a new line. Ctrl-C stops an answer.
To send a line that looks like a command, start it with a space."""
_COMMAND = re.compile(r"(/[a-zA-Z?]+)(?:\s+(.*))?", re.DOTALL)  # A path such as /etc/hosts is text.


class _Leave(Exception):
    pass


class _Commands:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._saved: set[Path] = set()
        self.attached: list[Path] = []
        self.with_file: dict[str, Callable[[Path], None]] = {
            "/file": self._attach,
            "/save": self._save,
        }
        self.plain: dict[str, Callable[[], None]] = {
            "/help": lambda: print_aside(_HELP),
            "/retry": self._retry,
            "/undo": lambda: print_aside(turns.undo()),
            "/clear": self._clear,
            "/stats": self._stats,
            **dict.fromkeys(("/exit", "/quit", "/bye"), self._leave),
        }

    def take(self, line: str) -> None:
        if not (match := _COMMAND.fullmatch(line.rstrip())):
            self._ask(line.removeprefix(" ") if line.startswith(" /") else line)
            return
        name, argument = match[1].lower().replace("?", "help"), match[2]
        if name in self.with_file:
            if not argument:
                raise BadInput(f"{name} needs a file, as in {name} notes.txt.")
            self.with_file[name](_typed_path(argument))
        elif name not in self.plain:
            raise BadInput(f"There is no command {name}. /help lists them.")
        elif argument:
            raise BadInput(f"{name} takes nothing after it.")
        else:
            self.plain[name]()

    def _ask(self, line: str) -> None:
        try:
            (turn,), _ = read_conversation(line, self.attached, None, self._turns.reporter)
            with _cancelled_by_ctrl_c() as cancel:
                self._turns.ask(turn["content"], cancel)
            self.attached = []
        finally:
            self.drop_attached()  # Or a file that is too long would fail every later message.

    def _retry(self) -> None:
        with _cancelled_by_ctrl_c() as cancel:
            self._turns.retry(cancel)

    def _clear(self) -> None:
        self._turns.clear()
        self.drop_attached()
        print_aside("The conversation starts anew. /undo brings the old one back.")

    def _attach(self, path: Path) -> None:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not an ordinary file.")
        if not (text := read_source(path, what="file")).strip():
            raise BadInput(f"There is no text in {path}.")
        self.attached.append(path)
        print_aside(f"{path} ({len(text):,} characters) goes with your next message.")

    def drop_attached(self) -> None:
        if self.attached:
            self._turns.reporter.notice(f"Not sent: {', '.join(map(str, self.attached))}.")
        self.attached = []

    def _save(self, path: Path) -> None:
        conversation = self._turns.conversation
        ours = self._saved | {each.resolve() for each in [conversation.path] if each}
        if path.exists() and path.resolve() not in ours:
            raise BadInput(f"{path} exists already. Choose another name.")
        conversation.write(path)
        self._saved.add(path.resolve())
        print_aside(f"Saved. To continue: specdec chat --session {path}")

    def _stats(self) -> None:
        if (last := self._turns.last) is None:
            raise BadInput("There is no answer yet.")
        print_summary(
            last.stats,
            last.request,
            seed=last.request.seed,
            bit_exact=last.engine.models.bit_exact,
            speedup=last.estimated_speedup,
        )
        used = len(last.prompt) + len(last.stats.tokens)
        print_aside(f"The context holds {used} of {last.engine.files.context_limit} tokens.")

    def _leave(self) -> None:
        raise _Leave


def talk_on_terminal(turns: Turns) -> None:
    commands, conversation = _Commands(turns), turns.conversation
    asked = [each["content"] for each in conversation.messages if each["role"] == "user"]
    keyboard = InputLine([*commands.plain, *commands.with_file], asked)
    if not turns.quiet:
        earlier = (
            f" {conversation.path} has {len(conversation.messages)} messages." if asked else ""
        )
        print_aside(f"{turns.engine.files.target.name}.{earlier} /help lists the commands.")
    while True:
        try:
            if (line := keyboard.read()) is None:
                break
            if line.strip():
                with _ctrl_c_does(lambda: None), typing_hidden():
                    commands.take(line)
        except _Leave:
            break
        except Cancelled:
            turns.reporter.notice("Stopped before an answer. The conversation is as it was.")
        except ContextFull as error:
            print_error(f"{error} Make room with /undo or /clear; /save keeps a copy first.")
        except (BadInput, EnvironmentFailure) as error:
            print_error(str(error))
    commands.drop_attached()


def _typed_path(text: str) -> Path:
    """As typed, or as a terminal writes a file that is dragged onto it."""
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    path = Path(os.path.expanduser(text[1:-1] if quoted else text.replace("\\ ", " ")))  # noqa: PTH111
    return Path.cwd() / path if path == STDIN else path


@contextmanager
def _cancelled_by_ctrl_c() -> Iterator[Event]:
    cancel = Event()
    with _ctrl_c_does(cancel.set):
        yield cancel


@contextmanager
def _ctrl_c_does(action: Callable[[], None]) -> Iterator[None]:
    before = signal.signal(signal.SIGINT, lambda number, frame: action())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
