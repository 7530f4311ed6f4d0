"""The grammar of forced tool calls, from the description by which they are read."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Pairs, Tags
from specdec_cli.chat.calls._patterns import written
from specdec_cli.chat.calls._types import Schema, ValueType, types_in, values_in
from specdec_cli.chat.families._hermes import JSON
from specdec_cli.grammar._grammars import Grammar, json_grammar
from specdec_cli.grammar._keywords import DEFINITIONS, NARROW_PATTERNS
from specdec_cli.grammar._lark import Lark, TooLarge, literal
from specdec_cli.grammar._trial import faults_of
from specdec_cli.grammar._vocabulary import Vocabulary

_ANY_TEXT = "/(?s:.*)/"
_MOST_GROWTH = 64  # Each argument with a reference gets a copy of the whole schema.
_PLAIN_KEY = re.compile(r"[\w.-]+")
_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", "x-guidance", "$anchor"}
_NOT_TEXT = ("object", "array", "number", "boolean", "null")


class _Inexpressible(Exception):
    """A notation cannot be held to this schema."""


def forced_calls(
    lark: Lark,
    vocabulary: Vocabulary,
    forms: Sequence[CallForm],
    tools: Mapping[str, Grammar],
    *,
    one_call: bool,
) -> list[str]:
    """The choices of how to call `tools`. A tool that suits none of the forms takes Hermes'."""
    suited = _suited(vocabulary, forms[0], tools)
    own = {name: each for name, each in tools.items() if name in suited}
    others = {name: each for name, each in tools.items() if name not in own}
    groups = [*((form, own) for form in forms), (JSON, others)]
    return [_blocks(lark, form, group, one_call) for form, group in groups if group]


def _suited(vocabulary: Vocabulary, form: CallForm, tools: Mapping[str, Grammar]) -> set[str]:
    """The names of the tools whose schemas the form's notation can be held to."""
    if not isinstance(form.notation, Pairs):
        return set(tools)
    trials = {}
    for name, grammar in tools.items():
        with suppress(_Inexpressible, TooLarge):
            lark = Lark(vocabulary, _MOST_GROWTH * len(json.dumps(grammar)))
            trials[name] = lark.serialised(f'{_arguments(lark, form, grammar)} "."')
    # These are new grammars, made from a stranger's patterns.
    faults = faults_of(*trials.values())
    return {name for name, fault in zip(trials, faults, strict=True) if not fault}


def _blocks(lark: Lark, form: CallForm, tools: Mapping[str, Grammar], one_call: bool) -> str:
    def markup(pattern: str, name: str = "") -> str:
        pieces = written(pattern, name=name).split("$id")
        return f" /{form.id_pattern}/ ".join(map(lark.text, pieces))

    def repeated(item: str, separator: str | None) -> str:
        return item if one_call or separator is None else f"{item} ({markup(separator)} {item})*"

    head, tail = form.call.split("$arguments")
    calls = (
        f"{markup(head, name)} {_arguments(lark, form, grammar)}" for name, grammar in tools.items()
    )
    call = lark.rule(f"({' | '.join(calls)}) {markup(tail)}")
    before, after = form.opening + form.brackets[0], form.brackets[1] + form.closing
    block = lark.rule(f"{markup(before)} {repeated(call, form.separator)} {markup(after)}")
    optional = "".join(f"({lark.text(text)})? " for text in form.forced_after)
    return optional + repeated(block, form.between)


def _arguments(lark: Lark, form: CallForm, grammar: Grammar) -> str:
    if not isinstance(notation := form.notation, Pairs):
        return lark.part(grammar)
    root = grammar["json_schema"]
    objects = [_object(lark, notation, option, root) for option in _options(root, root)]
    start, finish = lark.text(notation.start), lark.text(notation.finish)
    return f"{start} {lark.rule(' | '.join(objects))} {finish}"


def _object(lark: Lark, notation: Pairs, schema: Schema, root: Schema) -> str:
    """The listed properties in their order, of which those not required may be left out."""
    listed, required = schema.get("properties", {}), schema.get("required", ())
    is_open = not listed and schema.get("additionalProperties", False) is not False
    if is_open or schema.keys() - _PLAIN_OBJECT - {*DEFINITIONS} or {*required} - listed.keys():
        raise _Inexpressible
    separator = lark.text(notation.separator)
    # From the last property back: what may come first, and what may follow another.
    first = rest = '""'
    for key, value in reversed(listed.items()):
        if value is False:
            continue
        pair = lark.rule(" | ".join(_pairs(lark, notation, key, value, root)))
        first = lark.rule(f"{pair} {rest}" + ("" if key in required else f" | {first}"))
        rest = lark.rule(f"({separator} {pair}){'' if key in required else '?'} {rest}")
    return first


def _pairs(lark: Lark, notation: Pairs, key: str, schema: object, root: Schema) -> list[str]:
    """The ways to write one argument. They differ by its type, since a text has no quotes."""
    if not _PLAIN_KEY.fullmatch(key):
        raise _Inexpressible
    ways = []
    for option in _options(schema, root):
        # Without a type in the schema, a reader could not tell the text 7 from the number.
        for kind in sorted(types_in(option) or _NOT_TEXT + ("string",) * (not option)):
            before, after = notation.around(key, kind)
            if kind == "string" and notation.raw_texts:
                value = _raw_text(lark, option, after, is_tag=isinstance(notation, Tags))
            elif kind == "array" and (texts := _list_of_texts(lark, notation, option, root)):
                value = f"{texts} {lark.text(after)}"
            else:
                value = f"{lark.part(_of_type(option, kind, root))} {lark.text(after)}"
            ways.append(f"{lark.text(before)} {value}")
    return ways


def _list_of_texts(lark: Lark, notation: Pairs, option: Schema, root: Schema) -> str:
    """In the notation's own way, if it has one and the list can hold only texts."""
    items = ValueType(option.get("items"), root)
    is_plain = not option.keys() - {"type", "items", "minItems", "maxItems"} and items.is_exact
    if not is_plain or [types_in(each) for each in items.options] != [{"string"}]:
        return ""
    fewest, most = option.get("minItems", 0), option.get("maxItems")
    if (layout := notation.list_layout) is None or most == 0:
        return ""
    start, before, after, separator, finish = layout
    text = _raw_text(lark, items.options[0], after, is_tag=False)
    item = lark.rule(f"{lark.text(before)} {text}")
    more = f"{{{max(fewest - 1, 0)},{'' if most is None else most - 1}}}" * (most != 1)
    texts = f"{item} {more and f'({lark.text(separator)} {item}){more}'}"
    return f"{lark.text(start)} ({texts}){'' if fewest else '?'} {lark.text(finish)}"


def _options(schema: object, root: Schema) -> list[Schema]:
    value = ValueType(schema, root)
    if not value.options or not value.is_exact:
        raise _Inexpressible
    return value.options


def _of_type(option: Schema, kind: str, root: Schema) -> Grammar:
    named = option.get("type", "number")
    name = "integer" if kind == "number" and "number" not in named else kind
    schema = {**option, "type": name}
    if '"$ref"' not in json.dumps(schema):
        return json_grammar(schema)
    # References point into the tool's whole schema, which therefore moves in as a definition.
    moved = json.dumps({"allOf": [schema], "$defs": {"tool": root}})
    return json_grammar(json.loads(re.sub('(?<="\\$ref": "#)(?=["/])', "/$defs/tool", moved)))


def _raw_text(lark: Lark, option: Schema, after: str, *, is_tag: bool) -> str:
    """An unquoted text that fits and that a reader takes whole, with the markup `after` it."""
    closer, end = after.strip(), lark.plain_start(after)
    shortest, longest = option.get("minLength", 0), option.get("maxLength", "")
    demands, lazy = [f"/(?s:.{{{shortest},{longest}}})/"], False
    if "pattern" in option:
        demands.append(_anywhere(option["pattern"]))
    if (values := values_in(option)) is not None:
        texts = [value for value in values if isinstance(value, str)]
        # A reader takes a closing tag for text if a word follows it. A quote always closes.
        closes = re.escape(closer) + (r"(?!\s+\w)" if is_tag else "")
        if any(re.search(closes, text) for text in texts):
            raise _Inexpressible
        demands.append(f"({' | '.join(map(literal, texts))})")
    elif "format" in option:
        if option["format"] not in NARROW_PATTERNS:
            raise _Inexpressible
        demands.append(_anywhere(NARROW_PATTERNS[option["format"]]))
    elif longest == "" and shortest <= 1 and "{" not in option.get("pattern", ""):
        demands.append(f"~({_ANY_TEXT} {literal(closer)} {_ANY_TEXT})")
    else:
        # Beside counting, to keep the closer out is more work than llguidance allows. So the text
        # ends at the first closer, which cannot start before the text may end.
        other = f"[^{re.escape(closer[0])}]"
        if "pattern" in option:
            demands.append(f"/{other}*/")
        elif shortest > 1:
            demands.append(f"/{other}{{{shortest}}}(?s:.*)/")
        lazy = closer in end
    # The lexer never goes back, so the text and its end must be one piece.
    text = lark.terminal(f"({' & '.join(demands)}) {literal(end)}", lazy=lazy)
    return f"{text} {lark.text(after.removeprefix(end))}"


def _anywhere(pattern: str) -> str:
    """A schema's pattern may match anywhere in a text, while Lark's must match all of it."""
    atoms = re.findall(r"\\.|.", pattern, re.DOTALL)
    start, end = atoms[:1] == ["^"], atoms[-1:] == ["$"]
    spellings = {"/": r"\/", "\n": r"\n", r"\d": "[0-9]", r"\w": "[0-9A-Za-z_]"}
    body = "".join(spellings.get(atom, atom) for atom in atoms[start : len(atoms) - end])
    return f"({'' if start else _ANY_TEXT} /(?:{body})/ {'' if end else _ANY_TEXT})"
