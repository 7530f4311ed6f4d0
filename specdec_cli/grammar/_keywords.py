"""JSON Schema's keywords: which are enforced, which only annotate, and which cannot be."""

import math
from collections.abc import Callable
from typing import Any

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")

# Keywords whose value is one schema, a list of schemas, or schemas by name.
ONE_SCHEMA = ("items", "additionalItems", "additionalProperties")
SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
DEFINITIONS = ("$defs", "definitions")
SCHEMA_MAPS = ("properties", "patternProperties", *DEFINITIONS)

ANNOTATIONS = {
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("$id", "$schema", "$comment"),
}
UNENFORCEABLE = {
    *("not", "if", "then", "else", "contains", "minContains", "maxContains", "uniqueItems"),
    *("propertyNames", "dependencies", "dependentRequired", "dependentSchemas"),
    *("unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"),
    *("extends", "disallow", "divisibleBy", "x-guidance"),
}
# With these values, those keywords ask for nothing.
IDLE: dict[str, tuple[object, ...]] = {
    "uniqueItems": (False,),
    "propertyNames": ({}, True, {"type": "string"}),
}

FORMATS = ("date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uri")
FORMATS_ENFORCED = (*FORMATS, "uuid")
_UUID = "X{8}-X{4}-VX{3}-[89ab]X{3}-X{12}".replace("X", "[0-9a-f]")
_YEAR = r"([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"({_YEAR}-{_DAY}|(\d\d{_FOURTH}|{_FOURTH}00)-02-29)"
_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_MINUTE}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{_MINUTE})"
# Formats of pydantic's own, and those where llguidance allows days and seconds that never were.
PATTERNS = {
    **{f"uuid{version}": f"^{_UUID.replace('V', version)}$" for version in "12345678"},
    "date": f"^{_DATE}$",
    "time": f"^{_TIME}$",
    "date-time": f"^{_DATE}T{_TIME}$",
}
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_LABEL = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOST = rf"{_LABEL}(\.{_LABEL})*"
# llguidance has its formats for JSON alone. These admit their usual texts outside of it.
NARROW_PATTERNS = PATTERNS | {
    "uuid": f"^{'X{8}-X{4}-X{4}-X{4}-X{12}'.replace('X', '[0-9a-fA-F]')}$",
    "ipv4": rf"^{_OCTET}(\.{_OCTET}){{3}}$",
    "hostname": f"^{_HOST}$",
    "email": rf"^[\w+-]+(\.[\w+-]+)*@{_HOST}$",
    "uri": rf"^[a-z]+://{_HOST}(:\d+)?([/?]([\w.~!$&'()*+,;=:@/?-]|%[0-9A-F]{{2}})*)?(#[\w.-]*)?$",
}
LONGEST_HOSTNAME = 253
# Hints to a program, which any text or number meets.
FORMATS_ANNOTATING = (
    *("password", "path", "file-path", "directory-path", "binary"),
    *("float", "double", "int32", "int64"),
)


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and value == int(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_type(value: Any) -> bool:
    return all(name in TYPES for name in (value if value and _is_names(value) else [value]))


COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_Value = tuple[Callable[[Any], bool], str]
_NUMBER: _Value = (_is_number, "a number")
_COUNT: _Value = (_is_count, "a whole number from 0")
_TEXT: _Value = (_is_text, "a string")
# The other keywords that are enforced, with what their value must be.
VALUES: dict[str, _Value] = {
    "type": (_is_type, f"one of {', '.join(TYPES)}, or a list of them"),
    "required": (_is_names, "a list of property names"),
    "enum": (lambda value: isinstance(value, list) and bool(value), "a list with a value in it"),
    "const": (lambda value: True, "a value"),
    "multipleOf": (lambda value: _is_number(value) and value > 0, "a number above 0"),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _NUMBER),
    **dict.fromkeys(COUNTS, _COUNT),
    **dict.fromkeys(("pattern", "format", "$ref", "$anchor"), _TEXT),
}
KNOWN = (*VALUES, *ONE_SCHEMA, *SCHEMA_LISTS, *SCHEMA_MAPS, *sorted(UNENFORCEABLE))
