"""The values of --json-schema and --grammar."""

import json
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._json import syntax_fault, without_repeats
from specdec_cli._textfiles import read_text
from specdec_cli.grammar._schema import MAX_BYTES, MAX_DEPTH

_INDENTED_BYTES = 8 * MAX_BYTES  # The limit is on a schema without its whitespace.


def read_json_schema(value: str) -> dict[str, Any]:
    """`value` is the schema itself, or the path of a file with it."""
    inline = value.lstrip().startswith(("{", "[")) or not value.strip()
    what = "The value of --json-schema" if inline else f"The schema {value}"
    text = value if inline else read_text(Path(value), limit=_INDENTED_BYTES, what="schema")
    try:
        schema = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{what} is not valid JSON at line {error.lineno}, column {error.colno}: "
            f"{syntax_fault(error)}."
        ) from None
    except ValueError as error:
        raise BadInput(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise BadInput(f"{what} nests deeper than {MAX_DEPTH} levels. Flatten it.") from None
    if not isinstance(schema, dict):
        raise BadInput(f'{what} must be a JSON object, such as {{"type": "object"}}.')
    return schema


def read_grammar(path: Path) -> str:
    text = read_text(path, limit=MAX_BYTES, what="grammar")
    if not text.strip():
        raise BadInput(f"The grammar {path} is empty. Write GBNF or Lark rules in it.")
    return text
