"""Whatever a model says under a schema fits it, by the word of an independent validator."""

import datetime
import enum
import itertools
import json
import uuid
from typing import Annotated, Any, Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import UUID4, BaseModel, Field

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import Request, Settings
from specdec_cli.engine.assembly._constraints import check_constraint, with_constraint


class Colour(enum.Enum):
    PLAIN = "red"
    ODD = 'é"\n'


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=0, le=9, description="Those that are left.")


class Dog(BaseModel):
    kind: Literal["dog", "puppy"]
    name: str | None = None


class Tree(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    branches: list["Tree"] = Field(max_length=1)


class Order(BaseModel):
    colour: Colour
    code: str = Field(pattern=r"^\d{3}-\w+$")
    note: str = Field(min_length=2, max_length=3)
    share: float = Field(gt=0, lt=0.5)
    packs: int = Field(multiple_of=7, ge=-20, le=2**63 - 1)
    pair: tuple[int, bool]
    counts: dict[str, int]
    shelves: dict[Annotated[str, Field(pattern="^[a-c][0-9]$")], bool]
    anything: Any
    due: datetime.datetime
    key: uuid.UUID
    token: UUID4


def holding(inner):
    return {"type": "object", "properties": {"a": {"type": "null"}, "b": inner}, "required": ["b"]}


SCHEMAS = {
    "anything": {},
    "a number alone": {"type": "number", "multipleOf": 0.5},
    "properties named as keywords": {
        "properties": {"not": {"const": {"$ref": "x"}}, "type": {"enum": [1, None]}},
        "required": ["not", "type", "unlisted"],
    },
    "allOf": {"allOf": [holding({"type": "integer"}), {"required": ["a", "c"]}]},
    "oneOf": {"oneOf": [{"type": "boolean"}, holding({"$ref": "#"})]},
    "a path": {"type": "string", "format": "file-path"},
    "names and a pattern": holding({}) | {"patternProperties": {"^[ac]": {"type": "null"}}},
    "annotations": {"type": "string", "format": "password", "nullable": True, "x-order": 1},
}


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_every_answer_fits(enforced, schema):
    answer = enforced(json_schema=schema)
    for seed in range(20):
        Draft202012Validator(schema).validate(json.loads(answer.random_answer(seed)))


@pytest.mark.parametrize("model", [Tree, Order])
def test_pydantic_takes_back_what_its_schema_gives(enforced, model):
    schema = model.model_json_schema()
    answer = enforced(json_schema=schema)
    assert schema == model.model_json_schema()
    for seed in range(15):
        text = answer.random_answer(seed)
        Draft202012Validator(schema).validate(json.loads(text))
        model.model_validate_json(text)


def test_listed_properties_are_the_only_ones_unless_the_schema_allows_more(enforced):
    listed = {"properties": {"a": {"type": "null"}}}
    closed = enforced(json_schema=listed)
    assert closed.accepts('{"a": null}') and closed.accepts("{}")
    assert not closed.begins('{"z') and not closed.begins("1")
    assert enforced(json_schema=listed | {"additionalProperties": True}).accepts('{"z": 1}')


def test_a_number_at_an_excluded_bound_is_refused(enforced):
    ranges = [
        {"exclusiveMinimum": 0, "maximum": 0.5},
        {"exclusiveMinimum": 1, "exclusiveMaximum": 1.5},
        {"minimum": -1.5, "exclusiveMaximum": -1},
        {"minimum": -0.5, "exclusiveMaximum": 0},
    ]
    schema = {"anyOf": [{"prefixItems": [{"const": at}, each]} for at, each in enumerate(ranges)]}
    answer, validator = enforced(json_schema=schema), Draft202012Validator(schema)
    numbers = ["0", "0.0", "0.01", "0.5", "1", "1.0", "1.1", "1.5", "2"]
    for at, sign, number in itertools.product(range(len(ranges)), ("", "-"), numbers):
        text = f"[{at}, {sign}{number}]"
        assert answer.accepts(text) == validator.is_valid(json.loads(text)), text


def test_only_days_of_the_calendar_are_dates(enforced):
    answer = enforced(json_schema={"type": "string", "format": "date"})
    checker = Draft202012Validator.FORMAT_CHECKER
    days = [f"{year}-02-29" for year in ("0000", "1900", "2000", "2023", "2024")]
    days += [f"2025-{month:02}-{day}" for month in range(14) for day in (28, 30, 31)]
    for day in days:
        assert answer.accepts(f'"{day}"') == checker.conforms(day, "date"), day


@pytest.mark.parametrize(
    ("schema", "fitting", "other"),
    [
        ({"type": "string", "maxLength": 2.0}, '"ab"', '"abc"'),
        ({"type": "string", "minLength": 2.0}, '"ab"', '"a"'),
        ({"type": "array", "maxItems": 1.0}, "[1]", "[1, 2]"),
        ({"type": "array", "minItems": 1e0}, "[1]", "[]"),
        ({"type": "object", "maxProperties": 1.0}, '{"a": 1}', '{"a": 1, "b": 2}'),
        ({"type": "object", "minProperties": 1.0}, '{"a": 1}', "{}"),
        ({"type": "string", "format": "hostname"}, f'"{"a." * 126}a"', f'"{"a." * 126}ab"'),
        ({"type": "string", "format": "hostname", "maxLength": 3}, '"a.b"', '"a.bc"'),
    ],
    ids=range(8),
)
def test_counts_hold_however_they_are_written_or_implied(enforced, schema, fitting, other):
    answer = enforced(json_schema=schema)
    assert answer.accepts(fitting) and not answer.accepts(other)


def nested(depth):
    schema = {}
    for _ in range(depth):
        schema = {"items": schema}
    return schema


def doubling(depth):
    """Each level has two choices of two, so that it expands to 4 ** depth."""
    levels = {str(depth): {"type": "string"}}
    for at in range(depth):
        bounds = ({"minLength": at}, {"maxLength": 99 + at})
        choices = [{"anyOf": [{"$ref": f"#/$defs/{at + 1}"}, bound]} for bound in bounds]
        levels[str(at)] = {"allOf": choices}
    return {"$defs": levels, "$ref": "#/$defs/0"}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (holding({"type": "text"}), "/properties/b/type: type must be one of"),
        (holding({"required": "a"}), "/properties/b/required: required must be a list"),
        (holding("string"), "/properties/b: a schema must be an object"),
        (holding({"min_length": 1}), "/properties/b/min_length: .* Did you mean minLength"),
        (holding({"uniqueItems": True}), "/properties/b/uniqueItems: .* cannot be enforced"),
        (holding({"anyOf": [{"if": {}}]}), "/properties/b/anyOf/0/if: if cannot be enforced"),
        (holding({"format": "isbn"}), "/properties/b/format: the format 'isbn' cannot"),
        (holding({"minProperties": 2}), "/properties/b/minProperties: .* repeating a name"),
        (holding({"enum": [[2**53 + 1]]}), "/properties/b/enum: numbers beyond"),
        (holding({"$ref": "http://127.0.0.1:9/a.json"}), r"/properties/b/\$ref: .* is remote"),
        (holding({"$ref": "other.json#/a"}), "is remote"),
        (holding({"$ref": "#/$defs/gone"}), r"/properties/b/\$ref: there is no schema at"),
        (holding({"type": "string", "pattern": "(?=a)b"}), "/properties/b: .*look-around"),
        (holding({"type": "integer", "minimum": 5, "maximum": 2}), "/properties/b: .*minimum"),
        (holding({"oneOf": [{"type": "integer"}, {"type": "number"}]}), "/properties/b: oneOf"),
        ({"oneOf": [holding({"const": 1}), holding({"enum": [1.0, 2]})]}, "root: oneOf"),
        ({"$ref": "#"}, "no text fits it"),
        ({"name": "order", "schema": {"type": "object"}}, "no keyword, only name, schema"),
        ({"const": float("nan")}, "a value that JSON has not"),
        (nested(5000), "deeper than 64 levels"),
        ({"enum": ["word"] * 100_000}, "over the limit of 262,144 bytes"),
        (doubling(30), "too large|Simplify"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_refusal_names_the_place_and_the_cause(schema, message):
    with pytest.raises(BadInput, match=message):
        check_constraint(Request(json_schema=schema))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_what_the_same_text_gives(tmp_path, encoding):
    text, path = '{\r\n  "const": "é"\r\n}', tmp_path / "schema.json"
    path.write_bytes(text.encode(encoding))
    profile = Settings(target="model.gguf", grammar='root ::= "a"')
    for value in (str(path), text):
        settings = with_constraint(profile, value, None)
        assert (settings.json_schema, settings.grammar) == ({"const": "é"}, None)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ('{"type": "object",}', "not valid JSON at line 1, column 1[89]: a comma after"),
        ("{\n// Anything.\n}", "line 2, column 1: a comment"),
        ('{"type": "null", "type": "null"}', "there twice"),
        ("[" * 100_000, "deeper than"),
        ("[]", "must be a JSON object"),
        ("", "not valid JSON"),
        ("missing.json", "does not exist"),
    ],
    ids=range(7),
)
def test_a_value_that_is_no_schema_is_refused(value, message):
    with pytest.raises(BadInput, match=message):
        with_constraint(Settings(target="model.gguf"), value, None)
