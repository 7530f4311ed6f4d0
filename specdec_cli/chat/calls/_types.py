"""What a tool's schema says of a value. Many families write 7 and "7" alike, so only it can tell.

The schema is the client's and unchecked, so nothing here relies on its shape.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from specdec_cli.chat.calls._cursor import Malformed
from specdec_cli.chat.calls._values import parsed

Schema = Mapping[str, Any]

_MOST_WORK = 10_000  # In keywords and choices. References may form a cycle.
_NAMES = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}
_SPELLINGS = {"str": "string", "integer": "number", "int": "number", "float": "number"}
_SPELLINGS |= {"bool": "boolean", "list": "array", "dict": "object"}
_IMPLIED = {"properties": "object", "items": "array", "prefixItems": "array"}
_IMPLIED |= dict.fromkeys(("pattern", "minLength", "maxLength"), "string")
_EMPTY: dict[str, object] = {"array": [], "object": {}, "null": None}


def type_of(value: object) -> str:
    return _NAMES.get(type(value), "number")


def types_in(option: Schema) -> set[str]:
    """With integers as numbers. The set is empty if the schema does not say."""
    if (values := values_in(option)) is not None:
        return set(map(type_of, values))
    named = option.get("type")
    names = named if isinstance(named, list) else [named]
    types = {_SPELLINGS.get(name.lower(), name.lower()) for name in names if isinstance(name, str)}
    types = types or {name for keyword, name in _IMPLIED.items() if keyword in option}
    return types | {"null"} if types and option.get("nullable") is True else types


def values_in(option: Schema) -> list[object] | None:
    """The only values that are allowed, if the schema lists them."""
    listed = [option["const"]] if "const" in option else option.get("enum")
    return listed if isinstance(listed, list) else None


@dataclass(frozen=True)
class ValueType:
    schema: object = None
    root: object = None  # What `$ref` points into.

    @property
    def options(self) -> list[Schema]:
        """The schemas of which the value must fit one, without references or combinations."""
        return self._resolved[0]

    @property
    def is_exact(self) -> bool:
        """False if the options may differ from the schema, as when two parts set one keyword."""
        return self._resolved[1]

    @cached_property
    def _resolved(self) -> tuple[list[Schema], bool]:
        options: list[Schema] = []
        waiting: list[tuple[Schema, list[object]]] = [({}, [self.schema])]
        is_exact, work = True, 0
        while waiting:
            merged, parts = waiting.pop()
            if not parts:
                options.append(merged)
                continue
            part = dict(parts[0]) if isinstance(parts[0], dict) else {}
            rest = [*parts[1:], *_list(part, "allOf"), *self._referred(part.pop("$ref", None))]
            choices = [*_list(part, "anyOf"), *_list(part, "oneOf")]
            work += len(part) + len(merged) + (len(choices) + 1) * (len(rest) + 1)
            if work > _MOST_WORK:
                return options, False
            own = {key: part[key] for key in part if key not in ("allOf", "anyOf", "oneOf")}
            is_exact &= parts[0] is not False and not part.keys() >= {"anyOf", "oneOf"}
            is_exact &= all(merged.get(key, value) == value for key, value in own.items())
            merged = {**own, **merged}
            waiting += [(merged, [each, *rest]) for each in choices[::-1]] or [(merged, rest)]
        return options, is_exact

    @cached_property
    def types(self) -> set[str]:
        return {name for option in self.options for name in types_in(option)}

    def member(self, key: str) -> "ValueType":
        listed = [_dict(option, "properties").get(key) for option in self.options]
        others = [
            other
            for option in self.options
            for other in (
                option.get("additionalProperties"),
                *_dict(option, "patternProperties").values(),
            )
        ]
        return self._any_of(list(filter(None, listed)) or others)

    def item(self, index: int) -> "ValueType":
        return self._any_of(
            [
                next(iter(_list(option, "prefixItems")[index:]), option.get("items"))
                for option in self.options
            ]
        )

    def reads(self, text: str, *, said_text: bool | None = None) -> object:
        """The value that an unquoted text stands for. `said_text` is what its markup says."""
        if said_text and (not self.types or "string" in self.types):
            return text
        try:
            value = parsed(text)
        except Malformed:
            if text.strip() or "string" in self.types:
                return text
            return next((empty for name, empty in _EMPTY.items() if name in self.types), text)
        if "string" not in self.types:
            # Parentheses and single quotes are ordinary in a text.
            return text if not self.types and text.lstrip()[0] in "('" else value
        name = type_of(value)
        if name == "string" or name not in self.types:
            return text
        is_plain = name in ("number", "boolean") and said_text is None
        return text if is_plain and self._takes(text) else value

    def _takes(self, text: str) -> bool:
        texts = (option for option in self.options if "string" in types_in(option))
        return any(text in (values_in(each) or [text]) and "pattern" not in each for each in texts)

    def _any_of(self, schemas: list[Any]) -> "ValueType":
        given = [schema for schema in schemas if isinstance(schema, dict)]
        return ValueType(given[0] if len(given) == 1 else {"anyOf": given}, self.root)

    def _referred(self, reference: object) -> list[object]:
        if not isinstance(reference, str) or not reference.startswith("#"):
            return []
        if reference[1:2] not in ("", "/"):
            defined = (
                *_dict(self.root, "$defs").values(),
                *_dict(self.root, "definitions").values(),
            )
            anchored = (each for each in defined if isinstance(each, dict))
            return [each for each in anchored if each.get("$anchor") == reference[1:]]
        node = self.root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(node, list):
                node = {str(index): each for index, each in enumerate(node)}
            name = step.replace("~1", "/").replace("~0", "~")
            node = node.get(name) if isinstance(node, dict) else None
        return [node]


def _list(schema: object, keyword: str) -> list[Any]:
    value = schema.get(keyword) if isinstance(schema, dict) else None
    return value if isinstance(value, list) else []


def _dict(schema: object, keyword: str) -> dict[str, Any]:
    value = schema.get(keyword) if isinstance(schema, dict) else None
    return value if isinstance(value, dict) else {}
