"""YAML without its guesses: scalars stay text, keys know their lines, and size is bounded."""

import io
import re
from collections.abc import Iterable
from typing import Any

import yaml

from specdec_cli._errors import BadInput

MAX_DEPTH = 32
# A record is a mapping in a list, or one at the top, apart from its `prompts`. What it holds may be
# as long as the file allows.
MAX_ITEMS = 50_000  # In one list or mapping outside the records, or in a record's turns.
_TURNS = ("prompt", "turns")
MAX_ALIAS_EXPANSION = 10_000_000  # In characters; each value counts as _VALUE_WEIGHT more.
_VALUE_WEIGHT = 10
_TAGS = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|map|seq)")
_NULLS = ("", "~", "null", "Null", "NULL")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")
_Base: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class YamlMapping(dict[str, Any]):
    """A mapping that knows the line of each key, counted from 1."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}


class Unquoted(str):
    """A scalar that its writer may have meant as a number or a boolean."""


class _Feed(io.StringIO):
    """Takes text only as the parser asks, so that a limit ends the reading too, and keeps it."""

    def __init__(self, pieces: Iterable[str]) -> None:
        super().__init__()
        self._pieces = iter(pieces)

    def read(self, size: int | None = None) -> str:
        self.write(piece := next(self._pieces, ""))
        return piece


def load_yaml(source: str | Iterable[str], name: str) -> Any:
    """Return mappings, lists and strings, and None only for an empty or null value."""
    feed = _Feed([source] if isinstance(source, str) else source)
    try:
        return _Loader(feed, name).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = _advice(feed.getvalue(), line)
        raise BadInput(f"{name}, line {line}: not valid YAML: {error.problem}. {advice}") from None
    except (yaml.YAMLError, UnicodeError, ValueError):
        text = feed.getvalue()
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        if found and "\ud800" <= found[0] <= "\udfff":
            raise BadInput(f"{name}, line {line}: not valid UTF-8. Save it as UTF-8.") from None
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
    if not isinstance(value, Unquoted):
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
        may_be_bare = text.isprintable() and with_types(Unquoted(text)) == text
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if may_be_bare else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


class _PythonComposer(yaml.composer.Composer):
    """Comes before libyaml's composer, which has no place for a limit to stop it."""


class _Loader(_PythonComposer, _Base):  # type: ignore[misc]
    DEFAULT_SCALAR_TAG = "untagged"

    def __init__(self, feed: _Feed, name: str) -> None:
        _Base.__init__(self, feed)
        _PythonComposer.__init__(self)
        self._name = name
        self._depth = self._outside = self._expansion = 0
        self._in_record = self._in_turns = False

    def document(self) -> Any:
        value = None
        while self.check_node():
            start = self.peek_event()
            if (found := self.construct_document(self.get_node())) is not None:
                if value is not None:
                    raise self._error(start, "a second document starts here. Remove the `---`.")
                value = found
        return value

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        self._outside += not self._in_record
        too_long = parent and len(parent.value) >= MAX_ITEMS
        if self._outside > 2 * MAX_ITEMS or (too_long and (self._in_turns or not self._in_record)):
            raise self._error(event, f"more than the limit of {MAX_ITEMS:,} items. Split the file.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors or not self.anchors[event.anchor].end_mark:
                hint = "Quote text that starts with `*`."
                raise self._error(event, f"*{event.anchor} names no earlier anchor. {hint}")
            self._expand(self.anchors[event.anchor], self._depth, event)
            return super().compose_node(parent, index)
        if event.tag is not None and not _TAGS.fullmatch(event.tag):
            raise self._error(event, f"the tag {event.tag} is not supported. Quote the value.")
        self._check_depth(self._depth, event)
        self.anchors.pop(event.anchor, None)  # YAML lets a name be given again.
        around = self._depth, self._in_record, self._in_turns
        key = index.value if isinstance(index, yaml.ScalarNode) else None
        self._in_record |= isinstance(index, int) and isinstance(event, yaml.MappingStartEvent)
        self._in_record |= self._depth == 1 and key not in (None, "prompts")
        self._in_turns = key in _TURNS
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth, self._in_record, self._in_turns = around
        node.end_mark = node.start_mark  # Marks are most of a node's memory.
        return node

    def construct_scalar(self, node: Any) -> str | None:
        if node.style or node.tag.endswith(":str"):
            return str(node.value)
        return None if node.value in _NULLS else Unquoted(node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> YamlMapping:
        mapping = YamlMapping()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text. Quote text that holds braces.")
            if line := mapping.lines.get(key.value):
                raise self._error(key, f"the key `{key.value}` repeats line {line}. Keep one.")
            mapping.lines[key.value] = key.start_mark.line + 1
            mapping[key.value] = self.construct_object(value)
        return mapping

    def _expand(self, node: Any, depth: int, alias: Any) -> None:
        """Counts an alias as the copy that its readers will make of it."""
        self._check_depth(depth, alias)
        is_text = isinstance(node, yaml.ScalarNode)
        self._expansion += _VALUE_WEIGHT + (len(node.value) if is_text else 0)
        if self._expansion > MAX_ALIAS_EXPANSION:
            raise self._error(alias, "aliases expand to too much data. Use fewer of them.")
        for item in () if is_text else node.value:
            for inner in item if isinstance(item, tuple) else [item]:
                self._expand(inner, depth + 1, alias)

    def _check_depth(self, depth: int, event: Any) -> None:
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} levels deep. Flatten it.")

    def _error(self, place: Any, problem: str) -> BadInput:
        return BadInput(f"{self._name}, line {place.start_mark.line + 1}: {problem}")
