"""`--output`: the lines of a job, in a file from which the same command can go on."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from specdec_cli._errors import BadInput
from specdec_cli._storage import LineFile
from specdec_cli.config._prompt_set import Entry
from specdec_cli.display._console import json_line

VERSION = 1
_LINE_START = b'{"schema": 1, "index": '
_LONGEST_SHOWN = 60
_REMEDY = "Nothing was written. Give --output another file"

# A line's `job`: the format's version, a digest of the record, and the settings.
Stamp = dict[str, Any]


class _Earlier(NamedTuple):
    record: str
    settings: str  # As JSON, so that the many equal ones can share their memory.
    failed: bool


def stamp_of(entry: Entry, settings: Mapping[str, object]) -> Stamp:
    question = entry.question
    record = [entry.id, question and question.messages, entry.later_turns]
    short = {
        name: value if len(json.dumps(value)) <= _LONGEST_SHOWN else _digest(value)
        for name, value in settings.items()
    }
    return {"version": VERSION, "record": _digest(record), "settings": short}


class OutputFile:
    def __init__(self, path: Path, file: LineFile) -> None:
        self.path, self._file = path, file
        self.earlier: dict[int, _Earlier] = {}  # By index.
        self._kept_bytes, self._lacks_line_end = 0, False
        with path.open("rb") as lines:
            for number, line in enumerate(lines, start=1):
                self._take_in(line, f"{path}, line {number}")

    def unanswered(
        self, entries: Iterator[Entry], stamp: Callable[[Entry], Stamp]
    ) -> Iterator[Entry]:
        """Return the entries that have no line yet, after checking all the others."""
        skipped, last = [], max(self.earlier, default=-1)
        for _ in range(last + 1):
            if (entry := next(entries, None)) is None:
                raise BadInput(
                    f"{self.path} answers {last + 1} prompts, and this set has fewer. {_REMEDY}."
                )
            if entry.index in self.earlier:
                self._check(entry, stamp(entry))
            else:
                skipped.append(entry)
        self._file.keep(self._kept_bytes)
        if self._lacks_line_end:
            self._file.append("\n")
        return chain(skipped, entries)

    def write(self, line: Mapping[str, Any]) -> None:
        self._file.append(json_line(line))

    def _take_in(self, line: bytes, where: str) -> None:
        whole = line.endswith(b"\n")
        try:
            fields = json.loads(line.decode("utf-8-sig")) if line.strip() else None
            if fields is not None:
                self._remember(fields, where)
        except (ValueError, LookupError, TypeError, RecursionError):
            # A kill leaves the start of a line, and a power cut may leave zero bytes.
            if not whole and _LINE_START.startswith(line.rstrip(b"\0")[: len(_LINE_START)]):
                return
            raise BadInput(f"{where} is not a line that --output wrote. {_REMEDY}.") from None
        self._kept_bytes += len(line)
        self._lacks_line_end = not whole

    def _remember(self, fields: dict[str, Any], where: str) -> None:
        job = fields["job"]
        if job["version"] != VERSION:
            raise BadInput(
                f"{where} has version {job['version']!r:.20}, and this specdec reads {VERSION}. "
                "Upgrade specdec-cli."
            )
        settings = sys.intern(json.dumps(dict(job["settings"])))
        self.earlier[int(fields["index"])] = _Earlier(job["record"], settings, "error" in fields)

    def _check(self, entry: Entry, stamp: Stamp) -> None:
        earlier = self.earlier[entry.index]
        then, now = json.loads(earlier.settings), stamp["settings"]
        changes = [
            f"{name} was {_shown(then, name)} and is {_shown(now, name)}"
            for name in then | now
            if then.get(name) != now.get(name)
        ]
        same_record = earlier.record == stamp["record"]
        if changes and (same_record or then.get("prompt_format") != now.get("prompt_format")):
            raise BadInput(
                f"{self.path} was written with other settings: {'; '.join(changes)}. "
                f"{_REMEDY}, or use those settings."
            )
        if not same_record:
            raise BadInput(
                f"{entry.where} is not the prompt that {self.path} answers at index {entry.index}. "
                f"{_REMEDY}, or delete that index's line to have it answered again."
            )


@contextmanager
def open_output(path: Path) -> Iterator[OutputFile]:
    if str(path) == "-" or (os.path.exists(path) and not path.is_file()):  # noqa: PTH110
        raise BadInput(
            f"--output {path} is not an ordinary file. Without --output, stdout is used."
        )
    real = Path(os.path.realpath(path))
    with ExitStack() as stack:
        try:
            if real.parent.is_dir():  # Or the lock would make the folder.
                lock = FileLock(real.with_name(f".{real.name}.lock"))
                stack.enter_context(lock.acquire(blocking=False))
        except Timeout:
            raise BadInput(f"Another run is writing to {path}. Wait for it, or stop it.") from None
        except OSError as error:
            raise BadInput(f"Cannot write beside {path}: {error.strerror}. {_REMEDY}.") from error
        yield OutputFile(path, stack.enter_context(closing(LineFile(path, "--output"))))


def _shown(settings: Mapping[str, object], name: str) -> str:
    return json.dumps(settings[name], ensure_ascii=False) if name in settings else "the default"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
