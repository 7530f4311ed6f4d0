"""Prompt sets, in the forms that data sets come in. A bad record fails alone."""

import difflib
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli._textfiles import open_file, read_lines
from specdec_cli._validation import BadKey
from specdec_cli._yaml import Unquoted, with_types
from specdec_cli.chat._messages import check_values, listed
from specdec_cli.config._question import Question
from specdec_cli.config._request_body import KNOWN_KEYS, Body
from specdec_cli.datasets._json_values import MAX_BYTES
from specdec_cli.datasets._prompt_format import PromptFormat
from specdec_cli.datasets._record_forms import CONTENT_KEYS, conversation_in, fields_of
from specdec_cli.datasets._records import Record, records_in
from specdec_cli.datasets._sources import STDIN, is_stdin, name_of
from specdec_cli.datasets._tables import Row, folded_key

_ID_KEYS = ("id", "custom_id", "question_id", "prompt_id")
# As text, these are more often a data set's own columns than requests.
_REQUEST_WORDS = {
    "format": ("json",),
    **dict.fromkeys(("reasoning", "thinking", "think"), ("show", "hide", "off", "true", "false")),
}
_TEXT_KEYS = ("system", "stop", "stop_sequences", "prediction", "grammar")
_DECIMAL = re.compile(r"-?\d*[.,]\d+", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_COUNT_KEY = re.compile(r".*_tokens|.*_budget|n_predict|top_k|seed")
_COUNTED_BYTES = 16 << 20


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


class PromptSet:
    def __init__(self, path: Path, prompt_format: str | None = None) -> None:
        self._path = path
        self.format = None if prompt_format is None else PromptFormat(prompt_format)

    def read(self, reporter: Reporter) -> Iterator[Entry]:
        """Return the entries, which are read as needed. What is no prompt set is refused now."""
        return entries_in(self._lines(), name_of(self._path), reporter, self.format)

    def count(self) -> int | None:
        """Return the number of records, or None for a pipe or a very large file."""
        path = self._path
        if is_stdin(path) or not path.is_file() or path.stat().st_size > _COUNTED_BYTES:
            return None
        records = records_in(self._lines(), str(path), _columns(self.format), lambda text: None)
        return sum(1 for _ in _to_the_end(records, str(path)))

    def _lines(self) -> Iterator[str]:
        path, what = self._path, "prompt set"
        if path == STDIN and sys.stdin is None:
            raise BadInput("stdin is closed, so the prompt set cannot come from it.")
        with sys.stdin.buffer if path == STDIN else open_file(path, what=what) as stream:
            yield from read_lines(stream, name=name_of(path), limit=MAX_BYTES, what=what)


def entries_in(
    lines: Iterator[str],
    name: str,
    reporter: Reporter,
    form: PromptFormat | None = None,
    *,
    lenient: bool = False,
) -> Iterator[Entry]:
    """Return the entries. If `lenient`, a bad request key gets a notice and not an error."""
    notice = lru_cache(maxsize=256)(lambda text: reporter.notice(f"{name}: {text}"))
    records = records_in(lines, name, _columns(form), notice)
    if (first := next(records, None)) is None:
        raise BadInput(f"{name} holds no prompts. Add some, or leave --prompts out.")
    if form and isinstance(first[0], Row):  # A column that one row lacks, all lack.
        form.fill(dict.fromkeys(first[0], "any"), first[1])
    numbered = enumerate(chain([first], _to_the_end(records, name)))
    return (_entry(index, *record, form, notice, lenient) for index, record in numbered)


def _columns(form: PromptFormat | None) -> tuple[str, ...]:
    return form.fields if form else CONTENT_KEYS


def _to_the_end(records: Iterator[Record], name: str) -> Iterator[Record]:
    try:
        yield from records
    except BadInput as error:
        yield BadInput(f"{error} Nothing after it was read."), name


def _entry(
    index: int,
    record: object,
    where: str,
    form: PromptFormat | None,
    notice: Callable[[str], None],
    lenient: bool,
) -> Entry:
    identity = _identity(record)
    try:
        fields = fields_of(_formatted(record, where, form, notice) if form else record, where)
        messages, later_turns = conversation_in(fields, where, notice)
        body = _body(fields, where, notice, lenient)
    except BadInput as error:
        return Entry(index, where, identity, error=error)
    if str(fields.get("url")).endswith("/v1/completions"):
        body.values["raw"] = True
    question = Question.of(messages, body)
    return Entry(index, where, identity, question, None, later_turns, fields.get("category"))


def _formatted(
    record: object, where: str, form: PromptFormat, notice: Callable[[str], None]
) -> object:
    """Return a record with the format's prompt. Fields are data: `temperature` may be weather."""
    if isinstance(record, str):
        record = {"text": record, "prompt": record}
    if not isinstance(record, dict):
        return record
    fields = {folded_key(key): value for key, value in record.items()}
    others = fields.keys() - {*form.fields, "prompt"}
    if settings := sorted(others & {*KNOWN_KEYS}):
        notice(f"with --prompt-format all fields are data, so {listed(settings)} sets nothing.")
    return {"prompt": form.fill(record, where), "category": fields.get("category")}


def _identity(record: object) -> object:
    folded = {folded_key(key): record[key] for key in record} if isinstance(record, dict) else {}
    for key in _ID_KEYS:
        if folded.get(key) not in (None, "" if isinstance(record, Row) else None):
            with suppress(BadInput, ValueError):
                check_values(folded[key], key)
                json.dumps(folded[key], allow_nan=False)
                return with_types(folded[key])
    return None


def _body(fields: dict[str, Any], where: str, notice: Callable[[str], None], lenient: bool) -> Body:
    """Return the record's request keys. Of the unknown keys, only near misses get a notice."""
    keys = {
        key: value if key in _TEXT_KEYS else _typed(key, value, where)
        for key, value in fields.items()
        if key in KNOWN_KEYS and not _is_own_column(key, value)
    }
    unused = [key for key in fields if key not in KNOWN_KEYS and _is_near_miss(key)]
    while True:
        try:
            body = Body.read(keys)
            break
        except BadKey as error:
            if not lenient:
                raise BadInput(f"{where}: {error}") from None
            unused.append(error.key)
            keys = {key: keys[key] for key in keys if key != error.key} if error.key in keys else {}
    if unused := [*unused, *body.unsupported, *body.unknown]:
        notice(f"specdec cannot use {listed(unused)}, and answers without.")
    return body


def _typed(key: str, value: object, where: str) -> object:
    """The value of a cell or of a YAML scalar. A number may have either decimal mark."""
    if not isinstance(value, Unquoted) or not _DECIMAL.fullmatch(value):
        return with_types(value)
    if _THOUSANDS.fullmatch(value) and ("," in value or _COUNT_KEY.fullmatch(key)):
        raise BadInput(
            f"{where}: `{key}` is {value!r}, which may be a fraction or over 999. "
            "Write it without a thousands mark, or with fewer decimals."
        )
    return float(value.replace(",", "."))


def _is_own_column(key: str, value: object) -> bool:
    if key in ("logprobs", "top_logprobs"):  # A data set may hold those of an earlier run.
        return not isinstance(with_types(value), int)
    return key in _REQUEST_WORDS and isinstance(value, str) and value not in _REQUEST_WORDS[key]


@lru_cache(maxsize=256)
def _is_near_miss(key: str) -> bool:
    return key in ("temp", "system_message") or bool(
        difflib.get_close_matches(key[:80], KNOWN_KEYS, n=1, cutoff=0.88)
    )
