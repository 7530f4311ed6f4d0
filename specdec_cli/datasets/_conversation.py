"""A conversation that goes on: in memory, or in a `--session` file that other runs may share."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from specdec_cli import _storage
from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._json import syntax_fault, without_repeats
from specdec_cli._reporter import Reporter
from specdec_cli._textfiles import read_text
from specdec_cli.chat._messages import Message, check_values, parse_messages
from specdec_cli.datasets._sources import MAX_PROMPT_BYTES, STDIN

VERSION = 1


class Conversation:
    def __init__(self, path: Path | None, reporter: Reporter) -> None:
        """A file that cannot be read or written is refused here, before any work."""
        self.path, self._reporter = path, reporter
        self.messages: list[Message] = []
        self.other_keys: dict[str, Any] = {}  # Those of a request, such as `tools`.
        if path and (path == STDIN or (path.exists() and not path.is_file())):
            raise BadInput(f"The session {path} is not an ordinary file. Name one, new or old.")
        with self._up_to_date():
            pass

    @contextmanager
    def editing(self) -> Iterator[list[Message]]:
        """Yield the messages as they stand now; they are saved if the block finishes.

        Another run on the same file waits meanwhile, and then goes on from what this one wrote.
        """
        with self._up_to_date():
            edited = list(self.messages)
            yield edited
            changed, self.messages = edited != self.messages, edited
            if self.path and changed:
                self.write(self.path)

    def write(self, path: Path) -> None:
        document = {"version": VERSION, **self.other_keys, "messages": self.messages}
        real = path.resolve()  # A link stays a link.
        try:
            with _storage.replacing(real) as scratch:
                scratch.touch()
                with suppress(FileNotFoundError):
                    shutil.copymode(real, scratch)
                scratch.write_text(
                    json.dumps(document, ensure_ascii=False, indent=2) + "\n", "utf-8"
                )
        except OSError as error:
            raise EnvironmentFailure(
                f"Cannot write the session {path}: {error.strerror}. The file is as it was."
            ) from error

    @contextmanager
    def _up_to_date(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.path:
                stack.enter_context(self._locked(self.path))
                self.messages, self.other_keys = _read(self.path)
            yield

    @contextmanager
    def _locked(self, path: Path) -> Iterator[None]:
        real = path.resolve()
        if not real.parent.is_dir():
            raise BadInput(f"The folder of the session {path} does not exist. Make it first.")
        lock = FileLock(real.with_name(f".{real.name}.lock"))
        try:
            try:
                lock.acquire(blocking=False)
            except Timeout:
                with self._reporter.task(f"Waiting for another run on {path}"):
                    lock.acquire()
        except OSError as error:
            raise EnvironmentFailure(
                f"Cannot write beside the session {path}: {error.strerror}. Choose another folder."
            ) from error
        try:
            yield
        finally:
            lock.release()


def _read(path: Path) -> tuple[list[Message], dict[str, Any]]:
    """Return the messages and the other keys. A new or empty file, as from mktemp, has none."""
    text = read_text(path, limit=MAX_PROMPT_BYTES, what="session") if path.exists() else ""
    remedy = "Mend it, or give --session another file."
    try:
        document = json.loads(text if text.strip() else "[]", object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"The session {path}, line {error.lineno}, column {error.colno}: "
            f"not valid JSON ({syntax_fault(error)}). {remedy}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The session {path} is not valid JSON: {error}. {remedy}") from error
    if isinstance(document, list):
        document = {"messages": document}
    if not isinstance(document, dict) or "messages" not in document:
        raise BadInput(f'{path} is not a session: it has no "messages". {remedy}')
    if (version := document.pop("version", VERSION)) not in (VERSION, str(VERSION)):
        raise BadInput(
            f"The session {path} has version {version!r:.20}, and this specdec reads {VERSION}. "
            "Upgrade specdec-cli."
        )
    messages = document.pop("messages")
    check_values(document, str(path))
    if isinstance(messages, list) and (system := document.pop("system", None)):
        messages.insert(0, {"role": "system", "content": system})
    return [] if messages == [] else parse_messages(messages, str(path)), document


def set_system(messages: list[Message], system: str | None, reporter: Reporter) -> None:
    """Put `system` at the start of the messages, so that a follow-up need not repeat it."""
    if system is None:
        return
    check_values(system, "--system")
    opening = list(takewhile(lambda each: each["role"] == "system", messages))
    if any(each["content"] != system for each in opening):
        reporter.notice("--system replaces the system message that the conversation starts with.")
    messages[: len(opening)] = [{"role": "system", "content": system}]
