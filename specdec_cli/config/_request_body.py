"""The keys of an OpenAI-style request body, as the values of a `Request`."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli.chat._messages import check_values, text_of
from specdec_cli.chat._tools import parse_tool_choice, parse_tools
from specdec_cli.config._settings import first_problem

Values = dict[str, Any]

NO_LIMIT = 2**31 - 1
# The caller's own business, or without effect on the answer.
_HARMLESS = {
    *("messages", "prompt", "model", "stream", "stream_options", "user", "metadata", "store"),
    *("service_tier", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
    *("cache_prompt", "keep_alive", "id_slot", "timings_per_token"),
}
# What specdec cannot do, with the values that ask for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("n", "best_of", "typical_p", "tfs_z", "length_penalty"), (1,)),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "mirostat", "min_tokens"), (0,)),
    **dict.fromkeys(("dry_multiplier", "xtc_probability", "dynatemp_range", "top_a"), (0,)),
    **dict.fromkeys(("logprobs", "top_logprobs", "n_probs", "echo", "ignore_eos"), (0,)),
    **dict.fromkeys(("logit_bias", "suffix", "audio", "web_search_options", "lora"), ()),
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
_NESTS = ("options", "extra_body")  # Ollama's, and the OpenAI client's.


class BadKey(BadInput):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass
class Body:
    values: Values = field(default_factory=dict)  # Valid fields of a `Request`.
    prediction: str = ""
    unsupported: list[str] = field(default_factory=list)  # Keys that would change the answer.
    unknown: list[str] = field(default_factory=list)


def read_body(body: Mapping[str, Any], handled: Collection[str] = ()) -> Body:
    """Null and empty values count as absent. `handled` are keys that the caller reads itself."""
    read = Body()
    if body.get("continue_final_message"):  # vLLM wants the two together.
        handled = {*handled, "add_generation_prompt"}
    for key, value in _given(body):
        if key in _HARMLESS or key in handled:
            continue
        if key in _NEUTRAL:
            read.unsupported += [] if value in _NEUTRAL[key] else [key]
        elif key in _READERS:
            values = _values(key, value)
            read.prediction = values.pop("prediction", read.prediction)
            if "template_vars" in values:
                values["template_vars"] = (
                    read.values.get("template_vars", {}) | values["template_vars"]
                )
            read.values |= values
        else:
            read.unknown.append(key)
    _check_choice(read.values)
    return read


def _given(body: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    nests = [key for key in _NESTS if isinstance(body.get(key), dict)]
    pairs = [pair for nest in nests for pair in body[nest].items()]
    pairs += [(key, value) for key, value in body.items() if key not in nests]
    pairs.sort(key=lambda pair: pair[0] == "max_completion_tokens")  # It wins over `max_tokens`.
    return (
        pair for pair in pairs if pair[1] not in (None, "", [], {}) or pair == ("json_schema", {})
    )


def _values(key: str, value: object) -> Values:
    where = f"`{key}`"
    try:
        check_values(value, where)
        values = _READERS[key](value, where)
    except BadInput as error:
        raise BadKey(key, str(error)) from None
    if problem := first_problem({name: values[name] for name in values.keys() - {"prediction"}}):
        raise BadKey(key, f"{where} {problem[1]}, not {value!r:.60}.")
    return values


def _check_choice(values: Values) -> None:
    choice = values.get("tool_choice", "auto")
    names = [tool["function"]["name"] for tool in values.get("tools", ())]
    if choice == "required" and not names:
        raise BadKey("tool_choice", "`tool_choice` requires a call, but there are no `tools`.")
    if isinstance(choice, dict) and (name := choice["function"]["name"]) not in names:
        raise BadKey("tool_choice", f"`tool_choice` names {name!r:.60}, which is not in `tools`.")


Reader = Callable[[Any, str], Values]


def _number(name: str, minus_one: object = -1) -> Reader:
    """Other servers take -1 for "no limit" or "any"."""

    def read(value: Any, where: str) -> Values:
        if isinstance(value, bool):
            raise BadInput(f"{where} should be a number, not {str(value).lower()}.")
        return {name: minus_one if value == -1 else value}

    return read


def _top_p(value: Any, where: str) -> Values:
    """OpenAI and llama.cpp take 0, which keeps only the likeliest token."""
    values = _number("top_p")(value, where)
    return {"top_p": 1e-9} if value == 0 else values


def _seed(value: Any, where: str) -> Values:
    if isinstance(value, int) and -(2**63) <= value < -1:  # OpenAI's seeds have a sign.
        value %= 2**64
    return _number("seed", None)(value, where)


def _stop(value: Any, where: str) -> Values:
    return {"stop": [text for text in value if text != ""] if isinstance(value, list) else value}


def _response_format(value: Any, where: str) -> Values:
    kind = value.get("type") if isinstance(value, dict) else None
    if kind == "text":
        return {}
    if kind == "json_object":
        return {"json_schema": value.get("schema") or {"type": "object"}}
    if kind == "json_schema":
        inner = value.get("json_schema", value)
        if isinstance(inner, dict) and isinstance(inner.get("schema"), dict):
            return {"json_schema": inner["schema"]}
        raise BadInput(f"{where} should hold its schema under `json_schema`, then `schema`.")
    raise BadInput(f"{where} should have the `type` text, json_object or json_schema.")


def _prediction(value: Any, where: str) -> Values:
    return {
        "prediction": text_of(value.get("content") if isinstance(value, dict) else value, where)
    }


def _effort(value: Any, where: str) -> Values:
    if not isinstance(value, str) or not value.isidentifier():
        raise BadInput(f"{where} should be a word such as none, low, medium or high.")
    return (
        {"reasoning": "off"} if value == "none" else {"template_vars": {"reasoning_effort": value}}
    )


def _thinking(value: Any, where: str) -> Values:
    """Ollama's `think`, Qwen's `enable_thinking`, and the objects of Anthropic and OpenRouter."""
    if isinstance(value, dict):
        switch = value.get("enabled", value.get("type") != "disabled")
        value = value.get("effort") or bool(switch)
    if isinstance(value, bool):
        return {"template_vars": {"enable_thinking": True}} if value else {"reasoning": "off"}
    return {"reasoning": value} if value in ("show", "hide", "off") else _effort(value, where)


def _template_variables(value: Any, where: str) -> Values:
    if isinstance(value, dict) and "messages" in value:
        raise BadInput(f"{where} cannot hold `messages`.")
    return {"template_vars": value}


def _format(value: Any, where: str) -> Values:
    return {"json_schema": {"type": "object"} if value == "json" else value}


_LIMITS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"),
    *("n_predict", "num_predict"),
)
_READERS: dict[str, Reader] = {
    **{name: _number(name) for name in ("temperature", "min_p")},
    "top_p": _top_p,
    "top_k": _number("top_k", 0),
    **dict.fromkeys(("repeat_penalty", "repetition_penalty"), _number("repeat_penalty")),
    **dict.fromkeys(_LIMITS, _number("max_tokens", NO_LIMIT)),
    "seed": _seed,
    **dict.fromkeys(("stop", "stop_sequences"), _stop),
    "system": lambda value, where: {"system": text_of(value, where)},
    **dict.fromkeys(
        ("tools", "functions"), lambda value, where: {"tools": parse_tools(value, where)}
    ),
    **dict.fromkeys(
        ("tool_choice", "function_call"),
        lambda value, where: {"tool_choice": parse_tool_choice(value, where)},
    ),
    "parallel_tool_calls": lambda value, where: {"parallel_tool_calls": value},
    "response_format": _response_format,
    "format": _format,
    "json_schema": lambda value, where: {"json_schema": value},
    "grammar": lambda value, where: {"grammar": value},
    "prediction": _prediction,
    "chat_template_kwargs": _template_variables,
    "reasoning_effort": _effort,
    **dict.fromkeys(("reasoning", "thinking", "think", "enable_thinking"), _thinking),
}
KNOWN_KEYS = frozenset([*_READERS, *_NEUTRAL, *_NESTS])
