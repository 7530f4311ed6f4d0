"""The rows of a CSV or TSV file, as spreadsheets and scripts write them."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterator
from itertools import islice

from specdec_cli._errors import BadInput
from specdec_cli.datasets._json_values import MAX_BYTES

MOST_TITLE_LINES = 20
SEPARATOR_LINE = re.compile(r"sep=.\s*")  # Excel's way to name the delimiter.
_NO_ROW = re.compile(r"sep=.?|```\w*")  # From joining files, or from pasting Markdown.
_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\x1f"  # Nobody quotes the commas in a table of one column.


class Row(dict[str, object]):
    """A table's record, in which every value is text."""


def folded_key(key: str) -> str:
    """Return the key in lower case and without spaces, since a header may say `Max Tokens`."""
    return "_".join(key.lower().split())


def header_in(line: str, columns: Collection[str]) -> tuple[list[str], str] | None:
    """Return the line's cells and delimiter, if one of the cells names one of the `columns`."""
    csv.field_size_limit(MAX_BYTES)
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        if any(folded_key(cell) in columns for cell in cells):
            return [cell.strip() for cell in cells], delimiter if len(cells) > 1 else _ONE_COLUMN
    return None


def table_records(
    lines: Iterator[str], name: str, columns: Collection[str]
) -> Iterator[tuple[Row | BadInput, str]]:
    """Yield each row below the first line that names one of the `columns`, with its place."""
    lines = _cut_before_headers(lines, columns)
    number, header, delimiter = _find_header(lines, name, columns)
    names = sorted(map(folded_key, header))
    for cells, length in _rows(lines, delimiter, len(header)):
        where, number = f"{name}, line {number + 1}", number + length
        if isinstance(cells, csv.Error):
            hint = 'Close each quoted cell, and write a quote inside one as "".'
            yield BadInput(f"{where}: not a valid table row ({cells}). {hint}"), where
            continue
        cells = [cell.strip() for cell in cells] + [""] * (len(header) - len(cells))
        if any(cells[len(header) :]):
            hint = f"Put quotes around text that holds {delimiter!r}."
            yield BadInput(f"{where} has more cells than the header. {hint}"), where
        elif sorted(map(folded_key, cells[: len(header)])) == names:
            header = cells[: len(header)]  # Joined files repeat it, perhaps in another order.
        elif any(cells) and not _NO_ROW.fullmatch(delimiter.join(cells).rstrip(delimiter)):
            yield Row({key: cell for key, cell in zip(header, cells, strict=False) if key}), where


def _cut_before_headers(lines: Iterator[str], columns: Collection[str]) -> Iterator[str]:
    """If a file has no last line end, `cat` puts the next one's BOM and header on its last row."""
    for line in lines:
        row, mark, rest = line.partition("\ufeff")
        yield from (row + "\n", rest) if mark and header_in(rest, columns) else (line,)


def _find_header(
    lines: Iterator[str], name: str, columns: Collection[str]
) -> tuple[int, list[str], str]:
    """Return the header's line number, its cells and its delimiter."""
    first = ""
    for number, line in enumerate(islice(lines, MOST_TITLE_LINES), start=1):
        first = first or line.strip()
        if found := header_in(line, columns):
            header, delimiter = found
            named = [folded_key(cell) for cell in header if cell]
            if len(set(named)) < len(named):
                raise BadInput(f"{name}, line {number}: two columns have one name. Keep one.")
            while not header[-1]:
                header.pop()
            return number, header, delimiter
    start = f"It starts with {first!r:.120}" if first else "It is empty"
    raise BadInput(
        f"{name} has no column named `{next(iter(columns))}`. {start}.\n"
        "--prompt-format makes prompts from the columns that it names, as in 'Label this: {text}'."
    )


def _rows(
    lines: Iterator[str], delimiter: str, width: int
) -> Iterator[tuple[list[str] | csv.Error, int]]:
    """Yield each row's cells and number of lines. A stray quote swallows no later row."""
    taken: list[str] = []
    given_back: deque[str] = deque()

    def next_line() -> str | None:
        if (line := given_back.popleft() if given_back else next(lines, None)) is not None:
            taken.append(line)
        return line

    def could_be_row(line: str) -> bool:
        return 0 < line.count("\t") < width and not line.startswith("\t")  # That is indentation.

    # Spreadsheets quote cells between tabs too, but scripts do not, and then a quote is text.
    may_be_unquoted = delimiter in ("\t", _ONE_COLUMN)
    while True:
        taken.clear()
        source = iter(next_line, None)
        row: list[str] | csv.Error
        try:
            row = next(csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=True))
        except StopIteration:
            return
        except csv.Error as error:
            row = error
        whole_rows = len(taken) > 1 and all(map(could_be_row, taken))
        if isinstance(row, csv.Error) or (may_be_unquoted and whole_rows):
            given_back.extendleft(reversed(taken[1:]))
            yield taken[0].split(delimiter) if may_be_unquoted else row, 1
        else:
            yield row, len(taken)
