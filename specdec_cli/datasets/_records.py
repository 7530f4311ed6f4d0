"""The records in the lines of a prompt set: JSON, YAML, a table, or text with a prompt a line."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import PurePath

from specdec_cli._errors import BadInput
from specdec_cli._yaml import YamlMapping, load_yaml
from specdec_cli.datasets._json_values import MAX_BYTES, TOO_LARGE, JsonValues

# What was read, or the BadInput that says why not, and where it stands.
Record = tuple[object, str]

_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 20


class Row(dict[str, object]):
    """A table's record, in which every value is text."""


def records_in(lines: Iterator[str], name: str, columns: Collection[str]) -> Iterator[Record]:
    """One of the `columns` marks a table's header. What ends the reading raises BadInput."""
    suffix = PurePath(name).suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _table_records(lines, name, columns)
    if suffix in (".yaml", ".yml"):
        return _yaml_records(lines, name)
    blank, start = 0, ""
    for line in lines:
        start += line if start or line.strip() else ""
        blank += not start
        if start.strip("[{ \t\n") or len(start) > 1000:
            break
    lines = chain(re.findall(r".+\n?|\n", start), lines)
    if suffix in (".jsonl", ".ndjson", ".json") or _STARTS_AS_JSON.match(start):
        values = JsonValues(lines, name, blank + 1).read()
        return (item for value, where in values for item in _items(value, name, where))
    numbered = enumerate(lines, start=blank + 1)
    return ((line.strip(), f"{name}, line {number}") for number, line in numbered if line.strip())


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


def _table_records(lines: Iterator[str], name: str, columns: Collection[str]) -> Iterator[Record]:
    csv.field_size_limit(MAX_BYTES)
    above, header, delimiter = _header(lines, name, columns)
    rows = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        where = f"{name}, line {above + rows.line_num + 1}"
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            hint = 'Close each quoted cell, and write a quote inside one as "".'
            yield BadInput(f"{where}: not a valid table row ({error}). {hint}"), where
            continue
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            hint = f"Put quotes around text that holds {delimiter!r}."
            yield BadInput(f"{where} has more cells than the header. {hint}"), where
        elif any(cells) and cells[: len(header)] != header:  # Joined files repeat their header.
            pairs = zip(header, cells, strict=False)
            yield Row({key: cell for key, cell in pairs if cell or key.lower() in columns}), where


def _header(
    lines: Iterator[str], name: str, columns: Collection[str]
) -> tuple[int, list[str], str]:
    """The first line that names a column of prompts: its number, its cells and what parts them."""
    first = ""
    for number, line in enumerate(islice(lines, _MOST_TITLE_LINES), start=1):
        first = first or line.strip()
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            named = [cell.lower() for cell in header if cell]
            if any(cell in columns for cell in named):
                if len(set(named)) < len(named):
                    raise BadInput(f"{name}, line {number}: two columns have one name. Keep one.")
                while not header[-1]:
                    header.pop()
                # Nobody quotes the commas in a table of one column.
                return number, header, delimiter if len(cells) > 1 else "\x1f"
    found = f"It starts with {first!r:.120}" if first else "It is empty"
    raise BadInput(f"{name} has no column named `prompt`, `instruction` or `messages`. {found}.")
