"""From a schema or a grammar's text to a grammar that llguidance is known to follow."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli.grammar import _gbnf
from specdec_cli.grammar._keywords import COUNTS, DEFINITIONS
from specdec_cli.grammar._narrowing import Schema, close_objects
from specdec_cli.grammar._schema import MAX_BYTES, CheckedSchema
from specdec_cli.grammar._trial import TOO_COMPLEX, faults_of

Grammar = dict[str, Any]  # An entry of llguidance's list of grammars.

# One line, as json.dumps writes it: a model cannot loop on whitespace, and more text is forced.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_UNSATISFIABLE = "Unsatisfiable schema: "
_MOST_SUSPECTS = 200
_MOST_NAMED = 3
# The keywords that a tool's schema does without, one set after another, until llguidance takes it.
_PARTLY_ENFORCED = ("oneOf", "minProperties", "maxProperties")
_COSTLY = ("pattern", "patternProperties", "multipleOf", *COUNTS)
_LOOSENINGS = ((), _PARTLY_ENFORCED, _PARTLY_ENFORCED + _COSTLY)
_SAMPLING_OPTION = re.compile(
    r"^[ \t]*[\w?!-]+[ \t]*\[[^\]\n]*?\b(stop|temperature|max_tokens)[ \t]*=", re.MULTILINE
)


def serialised(*grammars: Grammar) -> str:
    """The first is the start, and refers to the others as `@name`."""
    return json.dumps({"grammars": grammars})


def from_schema(schema: object) -> Grammar:
    checked = CheckedSchema(schema, "The schema")
    if fault := _faults([checked])[0]:
        raise _refusal(fault, CheckedSchema(schema, "The schema"))
    return json_grammar(checked.root)


def from_tools(schemas: Mapping[str, object], notice: Callable[[str], None]) -> dict[str, Grammar]:
    """By each tool's name. Its client checks a call anyway, so what cannot be enforced is not."""

    def checked(name: str, without: tuple[str, ...]) -> CheckedSchema:
        what = f"The schema of the tool {name}"
        return CheckedSchema(schemas[name], what, loose=True, without=without)

    done: dict[str, CheckedSchema] = {}
    for without in _LOOSENINGS:
        tried = {name: checked(name, without) for name in schemas if name not in done}
        faults = dict(zip(tried, _faults(list(tried.values())), strict=True))
        done |= {name: each for name, each in tried.items() if not faults[name]}
    for name, fault in faults.items():
        if fault:
            raise _refusal(fault, checked(name, _LOOSENINGS[-1]))
    for name, each in done.items():
        if each.dropped:
            places = ", ".join(f"{ascii(place)[1:-1]:.80}" for place in each.dropped[:_MOST_NAMED])
            more = " and more" if each.dropped[_MOST_NAMED:] else ""
            notice(f"Calls of {name} are not held to {places}{more}. The client must check that.")
    return {name: json_grammar(done[name].root) for name in schemas}


def _faults(schemas: Sequence[CheckedSchema]) -> list[str]:
    """What is wrong with each, as it was given or once its objects are closed, which this does."""
    trials = []
    for checked in schemas:
        # Closed objects could seem to exclude each other in a `oneOf` where open ones overlap.
        trials.append(serialised(json_grammar(checked.root)))
        close_objects(checked.nodes)
        trials.append(serialised(json_grammar(checked.root)))
    faults = faults_of(*trials)
    return [given or closed for given, closed in zip(faults[::2], faults[1::2], strict=True)]


def _refusal(fault: str, checked: CheckedSchema) -> BadInput:
    return checked.refusal(*_place_and_cause(fault, checked))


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
    faults = faults_of.__wrapped__(*suspects.values())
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
