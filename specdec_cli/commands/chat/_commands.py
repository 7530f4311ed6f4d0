"""A chat on a terminal: its slash commands, and a Ctrl-C that stops only the answer."""

import difflib
import os
import re
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten
from threading import Event

from specdec_cli._errors import BadInput, Cancelled, EnvironmentFailure
from specdec_cli.commands._answering import print_stats
from specdec_cli.commands.chat._preferences import CHOICES
from specdec_cli.commands.chat._turns import ContextFull, Turns
from specdec_cli.datasets._conversation import Conversation
from specdec_cli.datasets._input import read_conversation
from specdec_cli.datasets._sources import STDIN, read_source
from specdec_cli.display._console import print_aside, print_error
from specdec_cli.display._input_line import InputLine, Usage, typing_hidden

_USAGES = {
    "/system": Usage("[TEXT]", 'Show or replace the system message; "" removes it.'),
    "/set": Usage("NAME VALUE", "Change a setting, as in /set temperature 0.7.", CHOICES),
    "/show": Usage("", "List the model and the settings."),
    "/retry": Usage("", "Get another answer to the last message."),
    "/undo": Usage("", "Take back the last turn, a /clear or a /load."),
    "/clear": Usage("", "Start anew, with the same system message."),
    "/file": Usage("FILE", "Add a text file to your next message."),
    "/save": Usage("FILE", "Write the conversation to a file."),
    "/load": Usage("FILE", "Go on from a saved conversation."),
    "/stats": Usage("", "Show the last answer's guesses and speed."),
    "/help": Usage("", "List the commands and keys."),
    "/exit": Usage("", "Leave. So do /bye and Ctrl-D."),
}
_ALIASES = {"/?": "/help", "/quit": "/exit", "/bye": "/exit"}
_KEYS = """\
Enter sends, Tab completes a command, and Ctrl-C stops an answer.
For several lines, use Alt-Enter, or \\ and Enter, or put them between \""".
To send a line that looks like a command, start it with a space."""
_COMMAND = re.compile(r"(/[a-zA-Z?]+)(?:\s+(.*))?", re.DOTALL)  # A path such as /etc/hosts is text.


class _Leave(Exception):
    pass


class _Commands:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._saved: set[Path] = set()
        self.attached: list[Path] = []
        self._plain: dict[str, Callable[[], None]] = {
            "/help": self._help,
            "/retry": self._retry,
            "/undo": lambda: print_aside(turns.undo()),
            "/clear": self._clear,
            "/stats": self._stats,
            "/exit": self._leave,
        }
        self._with_text = {"/system": self._system, "/set": self._set, "/show": self._show}
        self._with_file = {"/file": self._attach, "/save": self._save, "/load": self._load}

    def take(self, line: str) -> None:
        if not (match := _COMMAND.fullmatch(line.rstrip())):
            self._ask(line.removeprefix(" ") if line.startswith(" /") else _unquoted(line, '"""'))
            return
        name, argument = _ALIASES.get(match[1].lower(), match[1].lower()), match[2] or ""
        if name not in _USAGES:
            near = difflib.get_close_matches(name, _USAGES, 1, 0.7)
            hint = f"Did you mean {near[0]}?" if near else "/help lists them."
            raise BadInput(f"There is no command {name}. {hint}")
        if name in self._with_text:
            self._with_text[name](argument)
        elif name in self._with_file:
            if not argument:
                raise BadInput(f"{name} needs the name of a file after it.")
            self._with_file[name](_typed_path(argument))
        elif argument and name != "/help":
            raise BadInput(f"{name} takes nothing after it.")
        else:
            self._plain[name]()

    def _help(self) -> None:
        rows = ((f"{name} {usage.argument}", usage.summary) for name, usage in _USAGES.items())
        print_aside(f"{_columns(rows)}\n\n{_KEYS}")

    def _system(self, text: str) -> None:
        if text:
            self._turns.set_system(_unquoted(_unquoted(text, '"""'), '"'))
        if (system := self._turns.system) is None:
            print_aside("There is no system message.")
        else:
            print_aside("The system message is set." if text else system)

    def _set(self, words: str) -> None:
        name, *rest = words.split(maxsplit=1) or [""]
        if name.lower() == "system":
            self._system("".join(rest))
        elif words:
            print_aside(self._turns.preferences.set(words))
        else:
            self._show("")

    def _show(self, topic: str) -> None:
        """Ollama's topics are taken too; all but `system` get the whole list."""
        if topic == "system":
            self._system("")
            return
        if topic not in ("", "info", "parameters", "settings"):
            raise BadInput("/show takes nothing after it, or `system`.")
        files, preferences = self._turns.engine.files, self._turns.preferences
        facts = {
            "model": files.target.name,
            "draft": files.draft_name(self._turns.engine.models.settled(preferences.request)),
            "context": f"up to {files.context_limit} tokens",
            "system": shorten(self._turns.system or "none", 56),
        }
        print_aside(_columns([*facts.items(), ("", ""), *preferences.listed()]))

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

    def _load(self, path: Path) -> None:
        if not path.exists():
            raise BadInput(f"{path} does not exist. Check the path.")
        session = self._turns.conversation
        if session.path and any(each["role"] != "system" for each in session.messages):
            raise BadInput(
                f"/load would replace the conversation in {session.path}. To do that, /clear first."
            )
        loaded = Conversation(path, self._turns.reporter)
        self._turns.replace(lambda _: loaded.messages)
        if loaded.other_keys:
            keys = ", ".join(loaded.other_keys)
            self._turns.reporter.notice(f"Only --session applies the file's other keys: {keys}.")
        else:
            self._saved.add(path.resolve())
        print_aside(f"Loaded {len(loaded.messages)} messages. /undo brings the old ones back.")

    def _stats(self) -> None:
        if (last := self._turns.last) is None:
            raise BadInput("There is no answer yet.")
        print_stats(last)
        used = len(last.prompt) + len(last.stats.tokens)
        print_aside(f"The context holds {used} of {last.engine.files.context_limit} tokens.")

    def _leave(self) -> None:
        raise _Leave


def talk_on_terminal(turns: Turns) -> None:
    commands, conversation = _Commands(turns), turns.conversation
    asked = [each["content"] for each in conversation.messages if each["role"] == "user"]
    keyboard = InputLine(_USAGES, asked)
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


def _columns(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{name:<19}{value}".rstrip() for name, value in rows)


def _unquoted(text: str, quotes: str) -> str:
    before, *inside = text.strip().split(quotes)
    return inside[0].strip("\n") if not before and inside[1:] == [""] else text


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
