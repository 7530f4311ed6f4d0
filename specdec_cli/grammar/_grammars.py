"""From a schema or a grammar's text to a grammar that llguidance is known to follow."""

import json
import re
from collections.abc import Mapping
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli.grammar import _gbnf
from specdec_cli.grammar._keywords import DEFINITIONS
from specdec_cli.grammar._narrowing import Schema, close_objects
from specdec_cli.grammar._schema import MAX_BYTES, CheckedSchema
from specdec_cli.grammar._trial import TOO_COMPLEX, faults_of

Grammar = dict[str, Any]  # An entry of llguidance's list of grammars.

# One line, as json.dumps writes it: a model cannot loop on whitespace, and more text is forced.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_UNSATISFIABLE = "Unsatisfiable schema: "
_MOST_SUSPECTS = 200
_SAMPLING_OPTION = re.compile(
    r"^[ \t]*[\w?!-]+[ \t]*\[[^\]\n]*?\b(stop|temperature|max_tokens)[ \t]*=", re.MULTILINE
)


def serialised(*grammars: Grammar) -> str:
    """The first is the start, and refers to the others as `@name`."""
    return json.dumps({"grammars": grammars})


def from_schemas(schemas: Mapping[str, object]) -> list[Grammar]:
    """Each key begins a refusal of its schema, as in "The schema"."""
    grammars, trials = [], []
    for what, schema in schemas.items():
        checked = CheckedSchema(schema, what)
        # Closed objects could seem to exclude each other in a `oneOf` where open ones overlap.
        trials.append(serialised(json_grammar(checked.root)))
        close_objects(checked.nodes)
        grammars.append(json_grammar(checked.root))
        trials.append(serialised(grammars[-1]))
    faults = faults_of(*trials) if trials else ()
    for what, as_given, closed in zip(schemas, faults[::2], faults[1::2], strict=True):
        if fault := as_given or closed:
            checked = CheckedSchema(schemas[what], what)
            raise checked.refusal(*_place_and_cause(fault, checked))
    return grammars


def from_text(text: str, special_tokens: Mapping[str, int] | None = None) -> Grammar:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise BadInput("The grammar is not valid Unicode. Save it as UTF-8 text.") from None
    if size > MAX_BYTES:
        raise BadInput(f"The grammar is over the limit of {MAX_BYTES:,} bytes. Shorten it.")
    if _gbnf.is_gbnf(text):
        text = _gbnf.to_lark(text, special_tokens)
    elif option := _SAMPLING_OPTION.search(text):
        line = text.count("\n", 0, option.end()) + 1
        raise BadInput(
            f"The grammar is refused at line {line}: the option {option[1]} cannot be enforced. "
            "Remove it; `suffix` and `lazy` can end a rule."
        )
    grammar = {"lark_grammar": text}
    if fault := faults_of(serialised(grammar))[0]:
        place = re.match(r"(?:at )?(\d+)\(\d+\): ", fault)
        if place:
            cause = _explained(fault[place.end() :])
            raise BadInput(f"The grammar is refused at line {place[1]}: {cause}")
        raise BadInput(f"The grammar is refused: {_explained(fault)}")
    return grammar


def json_grammar(schema: Schema) -> Grammar:
    return {"json_schema": {**schema, "x-guidance": _LAYOUT}}


def _place_and_cause(fault: str, checked: CheckedSchema) -> tuple[str, str]:
    """llguidance names no place, so find the innermost subschema that has the fault by itself."""
    cause = _explained(fault)
    if fault == TOO_COMPLEX or "too large" in cause:
        return "", cause
    shared = {key: checked.root[key] for key in DEFINITIONS if key in checked.root}
    # A part that leans on another is tried late, or it would be blamed for the other's fault.
    parts = [(at, part) for at, part in checked.parts() if at and set(part) - {"type", "$ref"}]
    parts.sort(key=lambda entry: '"$ref"' in json.dumps(entry[1]))
    suspects = {
        at: serialised(json_grammar(shared | part if '"$ref"' in json.dumps(part) else part))
        for at, part in parts[:_MOST_SUSPECTS]
    }
    faults = faults_of.__wrapped__(*suspects.values()) if suspects else ()
    for at, own in zip(suspects, faults, strict=True):
        # A required property passes its fault up under its own name.
        passed_up = own.startswith(_UNSATISFIABLE) and f"'{at.rpartition('/')[2]}'" in fault
        if own and (passed_up or _explained(own).removeprefix(_UNSATISFIABLE) in cause):
            return at, _explained(own)
    return "", cause


def _explained(fault: str) -> str:
    if fault.startswith("oneOf constraints"):
        return "oneOf can be enforced only where its choices exclude each other. Use anyOf."
    first, *rest = fault.splitlines()
    reasons = [line.removeprefix("error: ") for line in rest if line.startswith("error: ")]
    return f"{' '.join([first[:300], *reasons[:1]]).rstrip('.')}."
