"""The keys of a request body that say how to answer, in the spellings that clients use.

The server's APIs, `--messages` and `--prompts` all read them with `Body`.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
)

from specdec_cli._errors import BadInput
from specdec_cli._validation import EMPTY, BadKey, Fields, read_with
from specdec_cli.chat._messages import Content, check_values
from specdec_cli.chat._tools import parse_tool_choice, parse_tools
from specdec_cli.config._body_values import (
    NO_LIMIT,
    Budget,
    Effort,
    Format,
    Thinking,
    Values,
    as_setting,
)
from specdec_cli.config._settings import Request

_NESTS = ("options", "extra_body")  # Ollama's, and the OpenAI client's.
_SPELLINGS = {
    "max_tokens": (
        *("max_completion_tokens", "max_output_tokens", "max_new_tokens"),
        *("n_predict", "num_predict"),
    ),
    "repeat_penalty": ("repetition_penalty",),
    "stop": ("stop_sequences",),
    "tools": ("functions",),
    "tool_choice": ("function_call",),
    "top_logprobs": ("n_probs",),
    "reasoning_budget": (
        *("reasoning_budget_tokens", "thinking_budget"),
        *("thinking_budget_tokens", "thinking_token_budget"),
    ),
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}


def _above_zero(top_p: object) -> object:
    """OpenAI and llama.cpp take 0, which keeps only the likeliest token."""
    return 1e-9 if top_p == 0 and top_p is not False else top_p


def _unsigned(seed: object) -> object:
    """OpenAI's seeds have a sign."""
    return seed % 2**64 if isinstance(seed, int) and -(2**63) <= seed < -1 else seed


def _without_blanks(stop: object) -> object:
    return [text for text in stop if text != ""] if isinstance(stop, list) else stop


def _as_count(logprobs: object) -> object:
    return 0 if logprobs is True else logprobs or None


def _zero_if_false(value: object) -> object:
    return 0 if value is False else value


def _json_as_schema(value: object) -> object:
    return {"type": "object"} if value == "json" else value


def _its_content(value: object) -> object:
    return value.get("content") if isinstance(value, dict) else value


def _without_messages(variables: Values) -> Values:
    if "messages" in variables:
        raise ValueError("cannot hold `messages`.")
    return variables


_MAY_BE_FALSE = BeforeValidator(_zero_if_false)


class Body(Fields):
    """Null and empty values count as absent. Of two spellings of a key, the later holds."""

    HARMLESS = frozenset(
        {"messages", "prompt", "model", "stream", "stream_options", "user", "metadata", "store"}
        | {"service_tier", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"}
        | {"cache_prompt", "keep_alive", "id_slot", "timings_per_token"}
    )
    # What would change the answer and cannot be done, with the values that ask for nothing.
    UNSUPPORTED: ClassVar[dict[str, tuple[object, ...]]] = {
        **dict.fromkeys(("n", "best_of", "typical_p", "tfs_z", "length_penalty"), (1,)),
        **dict.fromkeys(("mirostat", "min_tokens", "echo", "ignore_eos"), (0,)),
        **dict.fromkeys(("dry_multiplier", "xtc_probability", "dynatemp_range", "top_a"), (0,)),
        **dict.fromkeys(("suffix", "audio", "web_search_options", "lora", "images"), ()),
        **dict.fromkeys(("guided_json", "guided_regex", "guided_choice", "guided_grammar"), ()),
        **dict.fromkeys(("structured_outputs", "stop_token_ids", "bad_words", "chat_template"), ()),
        **dict.fromkeys(("documents", "samplers", "use_beam_search"), (False,)),
        "top_n_sigma": (-1, 0),
        "modalities": (["text"],),
        "verbosity": ("medium",),
        "add_generation_prompt": (True,),
        "continue_final_message": (True,),
        "repeat_last_n": (64,),  # The penalty's window.
    }

    # These have the names of a `Request`'s fields. A validator runs before those to its left.
    temperature: Annotated[float | None, as_setting("temperature")] = None
    top_k: Annotated[int | None, as_setting("top_k", 0)] = None
    top_p: Annotated[float | None, as_setting("top_p"), BeforeValidator(_above_zero)] = None
    min_p: Annotated[float | None, as_setting("min_p")] = None
    repeat_penalty: Annotated[float | None, as_setting("repeat_penalty")] = None
    presence_penalty: Annotated[float | None, as_setting("presence_penalty"), _MAY_BE_FALSE] = None
    frequency_penalty: Annotated[float | None, as_setting("frequency_penalty"), _MAY_BE_FALSE] = (
        None
    )
    logit_bias: Annotated[dict[int, float] | None, as_setting("logit_bias")] = None
    logprobs: Annotated[int | None, as_setting("logprobs"), BeforeValidator(_as_count)] = None
    seed: Annotated[int | None, as_setting("seed", None), BeforeValidator(_unsigned)] = None
    max_tokens: Annotated[int | None, as_setting("max_tokens", NO_LIMIT)] = None
    stop: Annotated[Any, as_setting("stop"), BeforeValidator(_without_blanks)] = None
    system: Content | None = None
    tools: Annotated[list[Any], read_with(parse_tools)] = []
    tool_choice: Annotated[Any, read_with(parse_tool_choice)] = "auto"
    parallel_tool_calls: bool = True
    json_schema: Values | None = None
    grammar: str | None = None
    reasoning_budget: Budget = None

    top_logprobs: Annotated[int | None, as_setting("logprobs"), _MAY_BE_FALSE] = None
    response_format: Format | None = None
    format: Annotated[Values | None, BeforeValidator(_json_as_schema)] = None  # Ollama's.
    prediction: Annotated[Content, BeforeValidator(_its_content)] = ""
    reasoning_effort: Effort | None = None
    reasoning: Thinking | None = None
    thinking: Thinking | None = None
    think: Thinking | None = None
    enable_thinking: Thinking | None = None
    chat_template_kwargs: Annotated[Values, AfterValidator(_without_messages)] = {}

    _spelled: dict[str, str] = {}

    @classmethod
    def read(cls, data: object) -> Self:
        assert isinstance(data, Mapping)
        spelled, given = {}, {}
        for key, value in _given(data):
            name = _NAMES.get(key, key)
            spelled[name], given[name] = key, value
        try:
            body = super().read(given)
            body._check_choice()
        except BadKey as error:
            key = spelled.get(error.key, error.key)
            raise BadKey(key, str(error).replace(f"`{error.key}", f"`{key}", 1)) from None
        body._spelled = spelled
        return body

    def spelling(self, name: str) -> str:
        """The key under which a field was given."""
        return self._spelled.get(name, name)

    @cached_property
    def values(self) -> Values:
        """The fields of a `Request` that the body sets."""
        names = self.model_fields_set & Body.model_fields.keys() & Request.model_fields.keys()
        values = {name: getattr(self, name) for name in names - {"reasoning"}}
        if self.top_logprobs:
            values["logprobs"] = self.top_logprobs
        for schema in (self.format, self.response_format and self.response_format.schema_):
            if schema is not None:
                values["json_schema"] = schema
        variables: Values = {}
        if self.reasoning_effort == "none":
            values["reasoning"] = "off"
        elif self.reasoning_effort:
            variables["reasoning_effort"] = self.reasoning_effort
        for each in (self.reasoning, self.thinking, self.think, self.enable_thinking):
            if each:
                values |= each.values
                variables |= values.pop("template_vars", {})
        variables |= self.chat_template_kwargs
        return values | {"template_vars": variables} if variables else values

    @property
    def unsupported(self) -> list[str]:
        extra = dict(self.model_extra or {})
        if extra.get("continue_final_message"):  # vLLM wants the two together.
            extra.pop("add_generation_prompt", None)
        return [key for key in extra if extra[key] not in self.UNSUPPORTED.get(key, [extra[key]])]

    @property
    def unknown(self) -> list[str]:
        return [key for key in super().unknown if key not in self.UNSUPPORTED]

    def _check_choice(self) -> None:
        choice, tools = self.values.get("tool_choice"), self.values.get("tools", ())
        names = [tool["function"]["name"] for tool in tools]
        if choice == "required" and not names:
            raise BadKey("tool_choice", "`tool_choice` requires a call, but there are no `tools`.")
        if isinstance(choice, dict) and (name := choice["function"]["name"]) not in names:
            message = f"`tool_choice` names {name!r:.60}, which is not in `tools`."
            raise BadKey("tool_choice", message)


KNOWN_KEYS = frozenset([*Body.model_fields, *_NAMES, *Body.UNSUPPORTED, *_NESTS])


def _given(body: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    nests = [key for key in _NESTS if isinstance(body.get(key), dict)]
    pairs = [pair for nest in nests for pair in body[nest].items()]
    pairs += [(key, value) for key, value in body.items() if key not in nests]
    pairs.sort(key=lambda pair: pair[0] == "max_completion_tokens")  # It wins over `max_tokens`.
    for key, value in pairs:
        if value not in EMPTY or (key, value) == ("json_schema", {}):
            if _NAMES.get(key, key) in Body.model_fields:
                try:
                    check_values(value, f"`{key}`")
                except BadInput as error:
                    raise BadKey(key, str(error)) from None
            yield key, value
