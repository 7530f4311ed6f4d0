"""The types of the values in a request body that several APIs share."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
)

from specdec_cli._validation import Fields
from specdec_cli.config._settings import Request, first_problem

Values = dict[str, Any]

NO_LIMIT = 2**31 - 1


def as_setting(name: str, minus_one: object = -1) -> BeforeValidator:
    """Checks a value as the setting of that name. Other servers take -1 for "no limit" or "any"."""

    def validate(given: object) -> object:
        if isinstance(given, bool) and Request.model_fields[name].annotation is not bool:
            raise ValueError(f"cannot be {str(given).lower()}.")
        value = minus_one if given == -1 else given
        if problem := first_problem({name: value}):
            raise ValueError(f"{problem[1]}, not {given!r:.60}.")
        return value

    return BeforeValidator(validate)


def _one_word(effort: str) -> str:
    if not effort.isidentifier():
        raise ValueError("should be a word such as none, low, medium or high.")
    return effort


Effort = Annotated[str, AfterValidator(_one_word)]
Budget = Annotated[int | None, as_setting("reasoning_budget", NO_LIMIT)]


class Format(Fields):
    """OpenAI's `response_format`, and the flat form that Responses and Anthropic give it."""

    HARMLESS = frozenset({"name", "description", "strict"})

    type: Literal["text", "json_object", "json_schema"]
    schema_: Values | None = Field(default=None, alias="schema", validate_default=True)

    @classmethod
    def reshaped(cls, data: Any) -> Any:
        match data:
            case {"type": "json_schema", "json_schema": dict(inner)}:
                return inner | {"type": "json_schema"}
        return data

    @field_validator("schema_")
    @classmethod
    def _as_its_type_demands(cls, schema: Values | None, info: ValidationInfo) -> Values | None:
        kind = info.data.get("type")
        if kind == "json_schema" and schema is None:
            raise ValueError("is missing.")
        if kind == "json_object":
            return schema or {"type": "object"}
        return schema if kind == "json_schema" else None


class Thinking(Fields):
    """A switch, an effort, or the object of Anthropic, OpenRouter or OpenAI's Responses."""

    type: str = "enabled"
    enabled: bool | None = None
    effort: Effort | None = None
    budget_tokens: Budget = Field(
        default=None, validation_alias=AliasChoices("budget_tokens", "max_tokens")
    )
    exclude: bool = False
    display: str | None = None

    @classmethod
    def reshaped(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value != ""}
        return {"enabled": data} if isinstance(data, bool) else {"effort": data}

    @property
    def values(self) -> Values:
        values: Values = {}
        enabled = self.type != "disabled" if self.enabled is None else self.enabled
        if self.exclude or self.display == "omitted":
            values["reasoning"] = "hide"
        if self.effort in ("show", "hide", "off"):
            values["reasoning"] = self.effort
        elif self.effort == "none" or not (self.effort or enabled):
            values["reasoning"] = "off"
        elif self.effort:
            values["template_vars"] = {"reasoning_effort": self.effort}
        else:
            values["template_vars"] = {"enable_thinking": True}
        if self.budget_tokens is not None:
            values["reasoning_budget"] = self.budget_tokens
        return values
