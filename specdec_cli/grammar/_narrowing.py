"""Rewrites of a schema that allow fewer answers, all of which still fit the schema as given."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]
Nodes = Mapping[str, Schema | bool]  # Every subschema, by its JSON pointer.

_COMBINING = ("allOf", "anyOf", "oneOf", "$ref")
_SHAPING = (
    *("properties", "patternProperties", "additionalProperties", "required", "minProperties"),
    *("items", "prefixItems", "enum", "const"),
)
LARGEST_EXACT = 2**53
_MOST_CHOICES = 256


def close_objects(nodes: Nodes) -> None:
    """What lists properties is an object, with no others unless the schema speaks of them.

    A model would add some without end. Where schemas are combined, one may list what another
    leaves out, so nothing is closed.
    """
    schemas = [node for node in nodes.values() if isinstance(node, dict)]
    if any(map(_combines, schemas)):
        return
    for node in schemas:
        listed = node.get("properties", {} if "patternProperties" in node else None)
        if listed is None or "enum" in node or "const" in node:
            continue
        node.setdefault("type", "object")
        if "minProperties" not in node and set(node.get("required", ())) <= set(listed):
            node.setdefault("additionalProperties", False)


def tighten_bounds(node: Schema) -> None:
    """Keep to the bounds that llguidance gets right."""
    for sign, inclusive, exclusive, inner in (
        (1, "minimum", "exclusiveMinimum", max),
        (-1, "maximum", "exclusiveMaximum", min),
    ):
        for key in (inclusive, exclusive):
            if key in node:  # It computes in float64.
                node[key] = inner(node[key], -sign * LARGEST_EXACT)
        # Between 0, excluded, and 0.5 it would allow 0 itself.
        bound: float = node.get(exclusive, -sign)
        if node.get("type") != "integer" and sign * bound >= 0 and bound == int(bound):
            step = 1e-12 * max(abs(bound), 1)
            del node[exclusive]
            given: float = node.get(inclusive, bound)
            node[inclusive] = inner(bound + sign * step, given)


def resolve_tagged_unions(nodes: Nodes) -> None:
    """A `oneOf` whose objects differ in a tag, as pydantic writes it, becomes an `anyOf`."""
    for node in nodes.values():
        if not isinstance(node, dict) or "oneOf" not in node or "anyOf" in node:
            continue
        choices = [list(_objects(choice, nodes)) for choice in node["oneOf"]]
        objects = [each for choice in choices for each in choice]
        if len(objects) > _MOST_CHOICES or not all(objects):
            continue
        for tag in objects[0].get("properties", ()):
            values = [[_values(each, tag) for each in choice] for choice in choices]
            if _disjoint(values):
                for each in objects:
                    each["required"] = [*dict.fromkeys([*each.get("required", ()), tag])]
                node["anyOf"] = node.pop("oneOf")
                break


def _objects(choice: Schema | bool, nodes: Nodes) -> Iterator[Schema]:
    """The object schemas that a choice may be. Anything else is an empty one."""
    waiting = [choice]
    for _ in range(_MOST_CHOICES):
        if not waiting:
            return
        node = waiting.pop()
        keys = list(node) if isinstance(node, dict) else []
        if isinstance(node, dict) and keys == ["$ref"]:
            waiting.append(nodes.get(unquote(node["$ref"][1:]), True))
        elif isinstance(node, dict) and keys in (["anyOf"], ["oneOf"]):
            waiting += node[keys[0]]
        else:
            yield node if isinstance(node, dict) and node.get("type") == "object" else {}
    yield {}


def _values(schema: Schema, tag: str) -> list[object]:
    described = schema.get("properties", {}).get(tag)
    if not isinstance(described, dict):
        return []
    return [described["const"]] if "const" in described else list(described.get("enum", ()))


def _disjoint(values: list[list[list[object]]]) -> bool:
    """By choice and by object, the values that a tag may have."""
    flat = [[value for each in choice for value in each] for choice in values]
    tagged = all(each for choice in values for each in choice)
    if not tagged or any(isinstance(value, dict | list) for each in flat for value in each):
        return False
    return all(set(one).isdisjoint(other) for one, other in combinations(flat, 2))


def _combines(node: Schema) -> bool:
    """Whether more than one schema describes the same value."""
    if len(node.get("allOf", ())) > 1:
        return True
    shapes = any(key in node for key in _SHAPING)
    return shapes + sum(key in node for key in _COMBINING) > 1
