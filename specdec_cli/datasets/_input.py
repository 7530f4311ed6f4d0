"""The conversation that PROMPT, `--file`, `--messages` and stdin add up to."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._json import syntax_fault, without_repeats
from specdec_cli._reporter import Reporter
from specdec_cli.chat._messages import EXAMPLE, Message, parse_messages, too_deep
from specdec_cli.datasets._sources import (
    MAX_PROMPT_BYTES,
    STDIN,
    is_stdin,
    name_of,
    read_source,
    stdin_has_piped_data,
    stdin_has_writer,
)

_REMEDY = 'Give one as in `specdec generate "Hello"`, with --file, or on stdin.'


def read_conversation(
    prompt: str | None,
    files: Sequence[Path],
    messages: Path | None,
    reporter: Reporter,
    *,
    strict: bool = False,
    verbatim: bool = False,
) -> tuple[list[Message], dict[str, Any]]:
    """Return the messages, and the other keys of a request body.

    With `strict` an empty file is refused, and with `verbatim` files keep their blank ends.
    """
    if prompt is None and not files and messages is None:
        if sys.stdin is None or sys.stdin.isatty():
            raise BadInput(f"There is no prompt. {_REMEDY}")
        files = [STDIN]
    if [*files, messages].count(STDIN) > 1:
        raise BadInput("stdin can be read only once. Give `-` to one --file or to --messages.")

    conversation, body = ([], {}) if messages is None else read_messages(messages)
    if prompt is not None or files:
        turn = _user_turn(prompt, files, reporter, strict=strict, verbatim=verbatim)
        conversation.append({"role": "user", "content": turn})
    if not conversation:
        raise BadInput(f"{name_of(messages or STDIN)} holds no messages, and there is no prompt.")
    return conversation, body


def read_messages(path: Path) -> tuple[list[Message], dict[str, Any]]:
    """Return a conversation, and the other keys of the request body that it came in."""
    where = name_of(path)
    text = read_source(path, what="messages file")
    if not text.strip():
        raise BadInput(f"{where} is empty. Write a JSON list such as [{EXAMPLE}].")
    try:
        data = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{where}, line {error.lineno}, column {error.colno}: "
            f"not valid JSON ({syntax_fault(error)}).\n"
            f"Write one list such as [{EXAMPLE}], or give plain text with --file."
        ) from error
    except ValueError as error:
        raise BadInput(f"{where}: {error}") from error
    except RecursionError as error:
        raise too_deep(where) from error
    body = data if isinstance(data, dict) and "messages" in data else {"messages": data}
    messages = body.pop("messages")
    return [] if messages == [] else parse_messages(messages, where), body


class UnreadPipe:
    """Points out, once, that data is piped to a stdin which nothing reads."""

    def __init__(
        self,
        prompt: str | None,
        files: Sequence[Path],
        reporter: Reporter,
        *others: Path | None,
    ) -> None:
        """`others` are the values of the flags that can take `-` or replace the prompt."""
        named = [path for path in (*files, *others) if path is not None]
        self._watching = (prompt is not None or bool(named)) and not any(map(is_stdin, named))
        self._reporter = reporter

    def check(self, *, last: bool = False) -> None:
        """Give the notice if it is due. At the `last` look, an open, empty pipe counts too."""
        if not self._watching:
            return
        if stdin_has_piped_data():
            self._reporter.notice(
                "The data piped to stdin was left unread; add `-f -` to include it."
            )
            self._watching = False
        elif last and stdin_has_writer():
            self._reporter.notice(
                "stdin is a pipe that was not read; add `-f -` to wait for its data."
            )
            self._watching = False


def _user_turn(
    prompt: str | None, files: Sequence[Path], reporter: Reporter, *, strict: bool, verbatim: bool
) -> str:
    parts = [_valid_argument(prompt)] if prompt and not prompt.isspace() else []
    size = sum(len(part.encode()) for part in parts)
    blank = []
    for path in files:
        text = read_source(path, what="prompt")
        size += len(text.encode())
        if size > MAX_PROMPT_BYTES:
            raise BadInput(
                f"With {name_of(path)} the prompt passes the limit of "
                f"{MAX_PROMPT_BYTES // 2**20} MiB. Give fewer or shorter files."
            )
        if text.strip():
            parts.append(text if verbatim else _without_blank_ends(text))
        else:
            blank.append(name_of(path))
    if not parts:
        source = f" from {', '.join(blank)}" if blank else ""
        raise BadInput(f"The prompt{source} is empty. {_REMEDY}")
    if blank and strict:
        raise BadInput(f"There is no text in {', '.join(blank)}, which --strict does not allow.")
    if blank:
        reporter.notice(f"There is no text in {', '.join(blank)}.")
    return "\n\n".join(parts)


def _without_blank_ends(text: str) -> str:
    """Drop the blank lines that editors and `echo` add. The first line keeps its indent."""
    text = text.rstrip()
    first_visible = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, first_visible) + 1 :]


def _valid_argument(prompt: str) -> str:
    try:
        prompt.encode()
    except UnicodeEncodeError:
        # Python keeps the bytes that the locale could not decode; they may still be UTF-8.
        try:
            return os.fsencode(prompt).decode()
        except UnicodeError as error:
            raise BadInput(
                "The prompt argument is not valid UTF-8. "
                "Set the terminal to UTF-8, or save the prompt and give it with --file."
            ) from error
    return prompt
