"""Checks a JSON schema keyword by keyword, and keeps only what constrains an answer."""

import difflib
import json
import re
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import unquote

from specdec_cli._errors import BadInput
from specdec_cli.grammar import _keywords as keywords
from specdec_cli.grammar._narrowing import (
    LARGEST_EXACT,
    Schema,
    resolve_tagged_unions,
    tighten_bounds,
)

MAX_BYTES = 256 * 1024
MAX_DEPTH = 64
_MISSPELT = 0.87  # How alike a word must be to a keyword to be taken for a slip.
_BEYOND_REGULAR = re.compile(
    r"(?<!\\)(\\\\)*(\(\?<?[=!]|\\[1-9k])"
)  # Look-around, back-references.
_MOST_UNKNOWN = 500  # Words that are compared with the keywords.


class CheckedSchema:
    """`what` begins each refusal, as in "The schema".

    A `loose` schema drops the keywords that would have it refused, and those in `without`.
    """

    def __init__(
        self, schema: object, what: str, *, loose: bool = False, without: Collection[str] = ()
    ) -> None:
        self._what, self._loose, self._without = what, loose, without
        self.dropped: list[str] = []  # By JSON pointer.
        self._check_size(schema)
        self.nodes: dict[str, Schema | bool] = {}  # By JSON pointer, the innermost first.
        self._unknown: dict[str, None] = {}
        root = self._clean(schema, "", rebased=False)
        if root == {} and self._unknown:
            raise self.refusal(
                "",
                f"it has no keyword, only {', '.join(self._unknown):.80}. An object is described "
                'as {"type": "object", "properties": {"name": {"type": "string"}}}.',
            )
        self.root: Schema = root if isinstance(root, dict) else {"allOf": [root]}
        self._check_references()
        resolve_tagged_unions(self.nodes)

    def refusal(self, pointer: str, cause: str) -> BadInput:
        place = f"{pointer:.200}" if pointer else "its root"
        return BadInput(f"{self._what} is refused at {place}: {cause}")

    def parts(self) -> Iterator[tuple[str, Schema]]:
        """Each subschema with its pointer, the innermost first."""
        return ((at, node) for at, node in self.nodes.items() if isinstance(node, dict))

    def _check_size(self, schema: object) -> None:
        level, count = [schema], 0
        for _ in range(MAX_DEPTH):
            level = [inner for outer in level for inner in _contents(outer)]
            if (count := count + len(level)) > MAX_BYTES:
                break
        else:
            if level:
                raise BadInput(f"{self._what} nests deeper than {MAX_DEPTH} levels. Flatten it.")
        try:
            if count <= MAX_BYTES:
                compact = json.dumps(
                    schema, separators=(",", ":"), allow_nan=False, ensure_ascii=False
                )
                count = len(compact.encode())
        except (TypeError, ValueError) as error:
            raise BadInput(f"{self._what} holds a value that JSON has not: {error}.") from None
        if count > MAX_BYTES:
            raise BadInput(f"{self._what} is over the limit of {MAX_BYTES:,} bytes. Shorten it.")

    def _fault(self, pointer: str, cause: str) -> None:
        """Refuse the schema, or else note that the keyword at `pointer` is to be dropped."""
        if not self._loose:
            raise self.refusal(pointer, cause)
        self.dropped.append(pointer)

    def _clean(self, node: object, pointer: str, *, rebased: bool) -> Schema | bool:
        if not isinstance(node, dict):
            if not isinstance(node, bool):
                self._fault(pointer, "a schema must be an object, true or false.")
            self.nodes[pointer] = node is not False
            return node is not False
        rebased = rebased or bool(pointer and not str(node.get("$id", "#")).startswith("#"))
        kept: Schema = {}
        for key, value in node.items():
            at = f"{pointer}/{_escaped(key)}"
            if key in self._without:
                self.dropped.append(at)
                if key != "oneOf" or "anyOf" in node:
                    continue
                key = "anyOf"
            if key in keywords.SCHEMA_MAPS:
                if not isinstance(value, dict):
                    self._fault(at, f"{key} must be an object of schemas.")
                    continue
                kept[key] = {
                    name: self._clean(inner, f"{at}/{_escaped(name)}", rebased=rebased)
                    for name, inner in value.items()
                }
            elif key in keywords.SCHEMA_LISTS or (key == "items" and isinstance(value, list)):
                if not isinstance(value, list) or not value:
                    self._fault(at, f"{key} must be a list with a schema in it.")
                    continue
                kept[key] = [
                    self._clean(inner, f"{at}/{index}", rebased=rebased)
                    for index, inner in enumerate(value)
                ]
            elif key in keywords.ONE_SCHEMA:
                kept[key] = self._clean(value, at, rebased=rebased)
            elif key == "format" and str(value) in keywords.PATTERNS and "pattern" not in node:
                kept["pattern"] = keywords.PATTERNS[value]
            elif self._constrains(str(key), value, at):
                kept[key] = int(value) if key in keywords.COUNTS else value
        if kept.get("format") == "hostname":  # llguidance limits only each of its labels.
            longest = keywords.LONGEST_HOSTNAME
            kept["maxLength"] = min(kept.get("maxLength", longest), longest)
        tighten_bounds(kept)
        for key, cause in list(_faults_together(kept, rebased)):
            self._fault(f"{pointer}/{key}", cause)
            del kept[key]
        self.nodes[pointer] = kept
        return kept

    def _constrains(self, key: str, value: Any, at: str) -> bool:
        if key in keywords.UNENFORCEABLE:
            if value not in keywords.IDLE.get(key, ()):
                advice = "Remove it, and check that in the answer."
                self._fault(at, f"{key} cannot be enforced. {advice}")
            return False
        if key not in keywords.VALUES:
            # To JSON Schema an unknown keyword is an annotation, but a slip is not meant as one.
            if key in keywords.ANNOTATIONS or key.startswith("x-") or key in self._unknown:
                return False
            if len(self._unknown) < _MOST_UNKNOWN and (meant := _keyword_like(key)):
                self._fault(at, f"{key:.40} is no keyword. Did you mean {meant}?")
            self._unknown[key] = None
            return False
        fits, expected = keywords.VALUES[key]
        if not fits(value):
            self._fault(at, f"{key} must be {expected}.")
        elif key == "pattern" and self._loose and _BEYOND_REGULAR.search(value):
            self.dropped.append(at)
        elif key != "format" or value in keywords.FORMATS_ENFORCED:
            return True
        elif value not in keywords.FORMATS_ANNOTATING:
            self._fault(
                at,
                f"the format {value!r:.40} cannot be enforced. Use a pattern, or one of "
                f"{', '.join(keywords.FORMATS_ENFORCED)}.",
            )
        return False

    def _check_references(self) -> None:
        anchors = {node["$anchor"] for _, node in self.parts() if "$anchor" in node}
        for pointer, node in self.parts():
            reference, at = node.get("$ref", "#"), f"{pointer}/$ref"
            if not reference.startswith("#"):  # Even if loose: its writer expects it to be read.
                raise self.refusal(
                    at, f"{reference!r:.80} is remote, and nothing is fetched. Put it under $defs."
                )
            if unquote(reference[1:]) not in self.nodes and reference[1:] not in anchors:
                self._fault(at, f"there is no schema at {reference!r:.80}. Define it under $defs.")
                del node["$ref"]


def _faults_together(kept: Schema, rebased: bool) -> Iterator[tuple[str, str]]:
    """The keywords that cannot be enforced once a schema's others are known, with the causes."""
    if rebased and "$ref" in kept:
        yield "$ref", "an inner $id changes its meaning. Remove that."
    if kept.get("minProperties", 0) > len(set(kept.get("required", ()))) + 1:
        cause = "a model could meet minProperties by repeating a name. List names in required."
        yield "minProperties", cause
    for key in ("const", "enum", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        if _is_too_large(kept.get(key)):
            yield key, "numbers beyond 2^53 cannot be enforced."


def _keyword_like(word: str) -> str | None:
    plain = re.sub(r"[^a-z]", "", word[:40].lower())
    known = {keyword.lower().lstrip("$"): keyword for keyword in keywords.KNOWN}
    close = difflib.get_close_matches(plain, known, 1, _MISSPELT)
    return known[close[0]] if close else None


def _is_too_large(value: object) -> bool:
    if isinstance(value, int | float):
        return abs(value) > LARGEST_EXACT
    return any(map(_is_too_large, _contents(value)))


def _contents(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []


def _escaped(key: object) -> str:
    return str(key).replace("~", "~0").replace("/", "~1")
