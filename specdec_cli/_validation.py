"""The base of the pydantic models that read users' JSON, and their errors in plain words."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    ValidationError,
    model_validator,
)

from specdec_cli._errors import BadInput

_Item = TypeVar("_Item")
Items = Annotated[list[_Item], FailFast()]  # Only the first error is reported, so none is kept.
EMPTY: tuple[object, ...] = (None, "", [], {})


class BadKey(BadInput):
    """The message names the place of the bad value, and `key` is the outermost key above it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Fields(BaseModel):
    """A JSON object in which null counts as absent, and unknown keys are kept to be reported."""

    model_config = ConfigDict(extra="allow", defer_build=True)
    HARMLESS: ClassVar[frozenset[str]] = frozenset()  # Keys without effect on the answer.

    @classmethod
    def read(cls, data: object) -> Self:
        """Raises `BadKey` for the first bad value."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise _first_problem(error) from None

    @classmethod
    def reshaped(cls, data: Any) -> Any:
        """Subclasses turn a short or foreign form of the object into the usual one here."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        data = cls.reshaped(data)
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value is not None}
        return data

    @property
    def unknown(self) -> list[str]:
        """The keys that nothing reads, those of inner objects as `outer.inner`."""
        return list(dict.fromkeys(self._unknown()))

    def _unknown(self) -> Iterator[str]:
        yield from (key for key in self.model_extra or () if key not in self.HARMLESS)
        for name in type(self).model_fields:
            value = getattr(self, name)
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, Fields):
                    yield from (f"{name}.{key}" for key in inner.unknown)


def read_with(parse: Callable[[Any, str], object]) -> BeforeValidator:
    """Makes a validator of a function that takes a value and its place, and raises `BadInput`."""

    def validate(value: object) -> object:
        try:
            return parse(value, "")
        except BadInput as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(validate)


def _first_problem(error: ValidationError) -> BadKey:
    problem = error.errors()[0]
    path, context = [str(step).rstrip("_") for step in problem["loc"]], problem.get("ctx", {})
    match problem["type"]:
        case "missing":
            text = "is missing."
        case "value_error":
            text = str(context["error"])
        case "union_tag_not_found":
            text = "has no `type`."
        case "union_tag_invalid":
            text = (
                f"has the type {context['tag']!r:.40}, which specdec cannot read. "
                f"It reads {context['expected_tags']}."
            )
        case "model_type" | "model_attributes_type" | "dict_type":
            text = f"should be an object, not {problem['input']!r:.60}."
        case _:
            demand = problem["msg"].removeprefix("Input ").removeprefix("String ")
            text = f"{demand[0].lower()}{demand[1:]}, not {problem['input']!r:.60}."
    place = f"`{'.'.join(path):.120}`" if path else "It"
    return BadKey(path[0] if path else "", place + (" " if text[0].isalpha() else "") + text)
