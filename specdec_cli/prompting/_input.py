"""The conversation that PROMPT, `--file`, `--messages` and stdin add up to."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.prompting._messages import Message, read_messages
from specdec_cli.prompting._sources import (
    MAX_PROMPT_BYTES,
    STDIN,
    name_of,
    read_source,
    stdin_has_piped_data,
)

_REMEDY = 'Give one as in `specdec generate "Hello"`, with --file, or on stdin.'


def read_prompt(
    prompt: str | None, files: Sequence[Path], messages: Path | None, reporter: Reporter
) -> list[Message]:
    if prompt is None and not files and messages is None:
        if sys.stdin is None or sys.stdin.isatty():
            raise BadInput(f"There is no prompt. {_REMEDY}")
        files = [STDIN]
    _check_stdin_use([*files, messages].count(STDIN), reporter)

    conversation = [] if messages is None else read_messages(messages)
    if prompt is None and not files:
        return conversation
    return [*conversation, {"role": "user", "content": _user_turn(prompt, files, reporter)}]


def _check_stdin_use(readers: int, reporter: Reporter) -> None:
    if readers > 1:
        raise BadInput("stdin can be read only once. Give `-` to one --file or to --messages.")
    if not readers and stdin_has_piped_data():
        reporter.notice("The data piped to stdin was left unread; add `-f -` to include it.")


def _user_turn(prompt: str | None, files: Sequence[Path], reporter: Reporter) -> str:
    parts = [_valid_argument(prompt)] if prompt and not prompt.isspace() else []
    size = sum(len(part.encode()) for part in parts)
    blank = []
    for path in files:
        text = _without_blank_ends(read_source(path, what="prompt"))
        size += len(text.encode())
        if size > MAX_PROMPT_BYTES:
            raise BadInput(
                f"With {name_of(path)} the prompt passes the limit of "
                f"{MAX_PROMPT_BYTES // 2**20} MiB. Give fewer or shorter files."
            )
        if text:
            parts.append(text)
        else:
            blank.append(name_of(path))
    if not parts:
        source = f" from {', '.join(blank)}" if blank else ""
        raise BadInput(f"The prompt{source} is empty. {_REMEDY}")
    if blank:
        reporter.notice(f"There is no text in {', '.join(blank)}.")
    return "\n\n".join(parts)


def _without_blank_ends(text: str) -> str:
    """Editors and `echo` add line ends that nobody meant. The first line keeps its indent."""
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
