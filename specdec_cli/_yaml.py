"""YAML without its guesses: scalars stay text, keys know their lines, and size is bounded."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from specdec_cli._errors import BadInput

MAX_DEPTH = 32
# What aliases may add, in characters; each value counts as _VALUE_WEIGHT more.
MAX_ALIAS_EXPANSION = 10_000_000
_VALUE_WEIGHT = 10
_NULLS = ("", "~", "null", "Null", "NULL")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")
_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class YamlMapping(dict[str, Any]):
    """A mapping that knows the line of each key, counted from 1."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}


class _Unquoted(str):
    """A scalar that its writer may have meant as a number or a boolean."""


def load_yaml(text: str, name: str) -> Any:
    """Mappings, lists and strings; None only for an empty or null value."""
    try:
        return _Builder(yaml.parse(text, Loader=_Parser), name).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(
            f"{name}, line {line}: not valid YAML: {error.problem}. {_advice(text, line)}"
        ) from None
    except (yaml.YAMLError, UnicodeError, ValueError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise BadInput(
            f"{name}, line {line}: not valid YAML: it holds a control character. Remove it."
        ) from None


def _advice(text: str, line: int) -> str:
    """Name the faults that pasting brings in, most of which an editor does not show."""
    nearby = "\n".join(text.split("\n")[max(0, line - 2) : line])
    if re.search(r"(?m)^ *\t", nearby):
        return "Indent with spaces, not tabs."
    if "\N{NO-BREAK SPACE}" in nearby:
        return "Replace the no-break spaces on or above this line with ordinary ones."
    if re.search(r"(?m)^```", nearby):
        return "Remove the Markdown fence."
    return "Check the indentation, and quote text that holds `: ` or starts with a symbol."


def with_types(value: Any) -> Any:
    """A loaded value, with unquoted booleans and numbers as such."""
    if isinstance(value, dict):
        return {key: with_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_types(item) for item in value]
    if not isinstance(value, _Unquoted):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if _INTEGER.fullmatch(value):
        return int(value)
    return float(value) if _FLOAT.fullmatch(value) else str(value)


def dump_yaml(value: object) -> str:
    """Text that `load_yaml` and `with_types` read back as `value`."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        may_be_bare = text.isprintable() and with_types(_Unquoted(text)) == text
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if may_be_bare else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


class _Builder:
    """Builds from parser events, so that a limit stops the work before it is done."""

    def __init__(self, events: Iterator[Any], name: str) -> None:
        self._events = events
        self._name = name
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, weight, height
        self._weight = 0
        self._expansion = 0
        self._deepest = 0

    def document(self) -> Any:
        values: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if value is not None and values:
                    raise self._error(event, "a second document starts here. Remove the `---`.")
                values += [] if value is None else [value]
        return values[0] if values else None

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag is not None and not re.fullmatch(
            r"tag:yaml\.org,2002:(str|int|float|bool|map|seq)", event.tag
        ):
            raise self._error(event, f"the tag {event.tag} is not supported. Quote the value.")
        weight_before, deepest_before = self._weight, self._deepest
        self._deepest = 0
        self._reach(depth, event)
        self._weight += _VALUE_WEIGHT
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until_end()]
        else:
            self._weight += len(event.value)
            value = event.value
            if not event.style and not (event.tag or "").endswith(":str"):
                value = None if value in _NULLS else _Unquoted(value)
        if event.anchor:
            self._anchors[event.anchor] = value, self._weight - weight_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _mapping(self, depth: int) -> YamlMapping:
        mapping = YamlMapping()
        for event in self._until_end():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be plain text. Quote text that holds braces.")
            key = event.value
            if key in mapping:
                raise self._error(
                    event, f"the key `{key}` repeats line {mapping.lines[key]}. Keep one of them."
                )
            mapping.lines[key] = _line_of(event)
            self._weight += len(key)
            mapping[key] = self._value(next(self._events), depth)
        return mapping

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(
                event, f"*{event.anchor} names no earlier anchor. Quote text that starts with `*`."
            )
        value, weight, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._weight += weight
        self._expansion += weight
        if self._expansion > MAX_ALIAS_EXPANSION:
            raise self._error(event, "aliases expand to too much data. Use fewer of them.")
        return value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} levels deep. Flatten it.")
        self._deepest = max(self._deepest, depth)

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _error(self, event: Any, problem: str) -> BadInput:
        return BadInput(f"{self._name}, line {_line_of(event)}: {problem}")


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1
