"""The records in the lines of a prompt set: JSON, YAML, a table, or text with a prompt a line."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from pathlib import PurePath

from specdec_cli._errors import BadInput
from specdec_cli._yaml import YamlMapping, load_yaml
from specdec_cli.datasets._json_values import MAX_BYTES, TOO_LARGE, JsonValues
from specdec_cli.datasets._tables import (
    MOST_TITLE_LINES,
    SEPARATOR_LINE,
    folded_key,
    header_in,
    table_records,
)

# What was read, or the BadInput that says why not, and where it stands.
Record = tuple[object, str]

_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
# A list in a sentence has spaces after its commas, and a header that a program wrote has none.
_LIST_IN_PROSE = re.compile(r"[,;|] ")


def records_in(
    lines: Iterator[str], name: str, columns: Collection[str], notice: Callable[[str], None]
) -> Iterator[Record]:
    """Return the records. A table's header is the line that names one of the `columns`."""
    lines = (line.lstrip("\ufeff") for line in lines)  # Joined files keep a byte order mark each.
    suffix = PurePath(name).suffix.lower()
    if suffix in (".csv", ".tsv"):
        return table_records(lines, name, columns)
    if suffix in (".yaml", ".yml"):
        return _yaml_records(lines, name)
    blank, start = 0, ""
    for line in lines:
        start += line if start or line.strip() else ""
        blank += not start
        if start.strip("[{ \t\n") or len(start) > 1000:
            break
    lines = chain(["\n"] * blank, re.findall(r".+\n?|\n", start), lines)
    if suffix in (".jsonl", ".ndjson", ".json") or _STARTS_AS_JSON.match(start):
        values = JsonValues(lines, name).read()
        return (item for value, where in values for item in _items(value, name, where))
    if not {"prompt", "text"} & {*columns}:  # A line of text has no other field.
        return table_records(lines, name, columns)
    first = start.partition("\n")[0]
    if _is_header(first, columns) or SEPARATOR_LINE.fullmatch(first):
        notice("its first line starts a table, so each row is a record.")
        return table_records(lines, name, columns)
    return _text_records(lines, name, columns, notice)


def _is_header(line: str, columns: Collection[str]) -> bool:
    if not (found := header_in(line, columns)):
        return False
    if len(found[0]) == 1:  # A list of words may well start with `conversation`.
        return folded_key(found[0][0]) == next(iter(columns))
    return "\t" in line or not _LIST_IN_PROSE.search(line)


def _text_records(
    lines: Iterator[str], name: str, columns: Collection[str], notice: Callable[[str], None]
) -> Iterator[Record]:
    for number, line in enumerate(lines, start=1):
        if number <= MOST_TITLE_LINES and header_in(line, columns):
            notice(
                f"line {number} looks like a table's header, but each line is taken as a prompt. "
                "To have it read as a table, name the file .csv or .tsv."
            )
        if line.strip():
            yield line.strip(), f"{name}, line {number}"


def _yaml_records(lines: Iterator[str], name: str) -> Iterator[Record]:
    def pieces() -> Iterator[str]:
        size = 0
        for line in lines:
            if (size := size + len(line)) > MAX_BYTES:
                raise BadInput(f"{name} is {TOO_LARGE}")
            yield line

    document = load_yaml(pieces(), name)
    if isinstance(document, str):
        raise BadInput(f"{name} holds no list. Start each prompt with `- `, or name the file .txt.")
    return iter(()) if document is None else _items(document, name, name)


def _items(value: object, name: str, where: str) -> Iterator[Record]:
    if isinstance(value, dict) and list(value) == ["prompts"]:
        value = value["prompts"]
    if not isinstance(value, list):
        yield value, where
        return
    if value and all(map(_is_message, value)):
        yield {"messages": value}, where
        return
    for number, item in enumerate(value, start=1):
        if isinstance(item, YamlMapping) and item:
            yield item, f"{name}, line {min(item.lines.values())}"
        else:
            yield item, f"{where}, item {number}"


def _is_message(item: object) -> bool:
    return isinstance(item, dict) and (
        {"role", "content"} <= {*item} or {"from", "value"} <= {*item}
    )
