"""Prompt sets, in the forms that data sets come in. A bad record fails alone."""

import difflib
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli._textfiles import open_file, read_lines
from specdec_cli._yaml import with_types
from specdec_cli.chat._messages import check_values, listed
from specdec_cli.config._question import Question
from specdec_cli.config._request_body import KNOWN_KEYS, BadKey, Body, read_body
from specdec_cli.datasets._json_values import MAX_BYTES
from specdec_cli.datasets._record_forms import (
    CONTENT_KEYS,
    conversation_in,
    fields_of,
    folded_key,
)
from specdec_cli.datasets._records import Record, records_in
from specdec_cli.datasets._sources import STDIN, name_of

_ID_KEYS = ("id", "custom_id", "question_id", "prompt_id")
# As text, these are more often a data set's own columns than requests.
_REQUEST_WORDS = {
    "format": ("json",),
    **dict.fromkeys(("reasoning", "thinking", "think"), ("show", "hide", "off", "true", "false")),
}
_TEXT_KEYS = ("system", "stop", "stop_sequences", "prediction", "grammar")


@dataclass(frozen=True)
class Entry:
    """A record, with either its question or its error."""

    index: int
    where: str
    id: object = None
    question: Question | None = None
    error: BadInput | None = None
    later_turns: tuple[str, ...] = ()  # What the user says after each answer.
    category: object = None


def read_prompt_set(path: Path, reporter: Reporter) -> Iterator[Entry]:
    """Reads as it goes. A file that is no prompt set at all is refused by the call itself."""
    name = name_of(path)

    def lines() -> Iterator[str]:
        if path == STDIN and sys.stdin is None:
            raise BadInput("stdin is closed, so the prompt set cannot come from it.")
        with sys.stdin.buffer if path == STDIN else open_file(path, what="prompt set") as stream:
            yield from read_lines(stream, name=name, limit=MAX_BYTES, what="prompt set")

    return entries_in(lines(), name, reporter)


def entries_in(
    lines: Iterator[str], name: str, reporter: Reporter, *, lenient: bool = False
) -> Iterator[Entry]:
    """If `lenient`, a request key with a bad value gets a notice and not an error."""
    records = records_in(lines, name, CONTENT_KEYS)
    if (first := next(records, None)) is None:
        raise BadInput(f"{name} holds no prompts. Add some, or leave --prompts out.")
    notice = lru_cache(maxsize=256)(lambda text: reporter.notice(f"{name}: {text}"))
    numbered = zip(count(), chain([first], _to_the_end(records, name)))
    return (_entry(index, *record, notice, lenient) for index, record in numbered)


def _to_the_end(records: Iterator[Record], name: str) -> Iterator[Record]:
    try:
        yield from records
    except BadInput as error:
        yield BadInput(f"{error} Nothing after it was read."), name


def _entry(
    index: int, record: object, where: str, notice: Callable[[str], None], lenient: bool
) -> Entry:
    identity = _identity(record)
    try:
        fields = fields_of(record, where)
        messages, later_turns = conversation_in(fields, where, notice)
        body = _body(fields, where, notice, lenient)
    except BadInput as error:
        return Entry(index, where, identity, error=error)
    if str(fields.get("url")).endswith("/v1/completions"):
        body.values["raw"] = True
    question = Question.of(messages, body)
    return Entry(index, where, identity, question, None, later_turns, fields.get("category"))


def _identity(record: object) -> object:
    folded = {folded_key(key): record[key] for key in record} if isinstance(record, dict) else {}
    for key in _ID_KEYS:
        if folded.get(key) is not None:
            with suppress(BadInput, ValueError):
                check_values(folded[key], key)
                json.dumps(folded[key], allow_nan=False)
                return with_types(folded[key])
    return None


def _body(fields: dict[str, Any], where: str, notice: Callable[[str], None], lenient: bool) -> Body:
    """Data sets carry keys of their own, so of the unknown ones only near misses are mentioned."""
    keys = {
        key: value if key in _TEXT_KEYS else with_types(value)
        for key, value in fields.items()
        if key in KNOWN_KEYS and not _is_own_column(key, value)
    }
    unused = [key for key in fields if key not in KNOWN_KEYS and _is_near_miss(key)]
    while True:
        try:
            body = read_body(keys)
            break
        except BadKey as error:
            if not lenient:
                raise BadInput(f"{where}: {error}") from None
            unused.append(error.key)
            keys = {key: keys[key] for key in keys if key != error.key} if error.key in keys else {}
    if unused := [*unused, *body.unsupported, *body.unknown]:
        notice(f"specdec cannot use {listed(unused)}, and answers without.")
    return body


def _is_own_column(key: str, value: object) -> bool:
    return key in _REQUEST_WORDS and isinstance(value, str) and value not in _REQUEST_WORDS[key]


@lru_cache(maxsize=256)
def _is_near_miss(key: str) -> bool:
    return key in ("temp", "system_message") or bool(
        difflib.get_close_matches(key[:80], KNOWN_KEYS, n=1, cutoff=0.88)
    )
