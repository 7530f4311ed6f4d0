"""From a request's body to a prompt and a `Request`. What can be refused is refused here."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli.chat._encoder import PromptTooLong
from specdec_cli.chat._messages import Message, listed, parse_messages
from specdec_cli.config._question import Question
from specdec_cli.config._request_body import BadKey, Body, read_body
from specdec_cli.config._settings import Request, Settings
from specdec_cli.engine._constraints import matcher_for
from specdec_cli.engine._files import ModelFiles
from specdec_cli.server._refusals import Refusal, bad_value

MAX_STOPS = 64
MAX_STOP_CHARACTERS = 1024
MAX_PREDICTION_BYTES = 2**20

_TOO_LONG = "context_length_exceeded"  # Clients take it as their cue to shorten the history.
# A client that sends these expects its calls back in a shape that OpenAI has retired.
_RETIRED = ("functions", "function_call")
_CHAT_ONLY = ("messages", "system", "tools", "chat_template_kwargs")
_CONSTRAINTS = ("response_format", "json_schema", "format", "grammar", "tool_choice", "tools")


@dataclass(frozen=True)
class Prepared:
    chat: bool
    messages: list[Message]
    prompt: list[int]
    request: Request
    prediction: str
    stream: bool
    include_usage: bool
    cache_prompt: bool
    return_tokens: bool
    ignored: list[str]  # The keys that mean nothing here.


def prepare(
    body: Mapping[str, Any], defaults: Request, files: ModelFiles, *, chat: bool
) -> Prepared:
    asked = _read(body, chat)
    source = "messages" if chat else "prompt"
    with _blaming(source):
        if chat:
            question = Question.of(parse_messages(body.get(source), "`messages`"), asked)
            request, messages = _request(question, defaults), question.messages
            if request.tools and (request.raw or not files.target.chat_template):
                _refuse(["tools"], "Without a chat template there is no place for {}.")
            prompt = files.encode(messages, request)
        else:
            request, messages = _request(Question([], asked.values), defaults), []
            request = request.changed(raw=True, system=None, tools=(), tool_choice="auto")
            prompt = _raw_prompt(body.get(source), request, files)
    with _blaming(source, _TOO_LONG):
        files.check_fits(len(prompt))
    _check_limits(request, asked.prediction)
    with _blaming(next((key for key in _CONSTRAINTS if body.get(key)), None)):
        matcher_for(files, prompt, request)  # Later, a stream would already have its 200.
    stream_options = body.get("stream_options") or {}
    if not isinstance(stream_options, dict):
        raise bad_value("stream_options", "`stream_options` should be an object.")
    return Prepared(
        chat,
        messages,
        prompt,
        request,
        asked.prediction,
        stream=_switch(body, "stream", False),
        include_usage=_switch(stream_options, "include_usage", False),
        cache_prompt=_switch(body, "cache_prompt", True),
        return_tokens=_switch(body, "return_tokens", False),
        ignored=asked.unknown,
    )


def _read(body: Mapping[str, Any], chat: bool) -> Body:
    misplaced = ("prompt",) if chat else _CHAT_ONLY
    here, there = ("/v1/completions", "/v1/chat/completions")[:: -1 if chat else 1]
    _refuse([key for key in misplaced if body.get(key)], f"{here} cannot use {{}}. Use {there}.")
    _refuse([key for key in _RETIRED if body.get(key)], "Send `tools` and `tool_choice`, not {}.")
    try:
        asked = read_body(body, handled=("return_tokens",))
    except BadKey as error:
        raise bad_value(error.key, str(error)) from None
    _refuse(asked.unsupported, "specdec cannot honour {}. Leave that out.")
    fixed = [key for key in asked.unknown if key in Settings.model_fields]
    _refuse(fixed, "A request cannot set {}. That is for the flags of `specdec serve`.")
    return asked


def _refuse(keys: list[str], message: str) -> None:
    if keys:
        raise Refusal(400, "unsupported_parameter", message.format(listed(keys)), param=keys[0])


def _request(question: Question, defaults: Request) -> Request:
    """The server's settings hold only where the request says nothing of the kind."""
    values, replaced = question.values, dict[str, Any]()
    if any(message["role"] == "system" for message in question.messages):
        replaced["system"] = None
    if values.keys() & {"json_schema", "grammar"}:
        replaced |= {"json_schema": None, "grammar": None}
    variables = values.get("template_vars", {})
    wants_thoughts = variables.get("enable_thinking") or variables.get("reasoning_effort")
    if wants_thoughts and defaults.reasoning == "off":
        replaced["reasoning"] = "show"
    merged = {"template_vars": defaults.template_vars | variables}
    return defaults.changed(**replaced | values | merged)


def _raw_prompt(value: object, request: Request, files: ModelFiles) -> list[int]:
    if isinstance(value, list) and value and isinstance(value[0], str | list):
        if len(value) > 1:
            raise BadInput("`prompt` holds several prompts. Send a request for each.")
        value = value[0]
    if value and isinstance(value, str):
        return files.encode([{"role": "user", "content": value}], request)
    if not value or not isinstance(value, list):
        raise BadInput("`prompt` should be some text, or a list of token ids.")
    if not all(type(token) is int and 0 <= token < files.tokenizer.size for token in value):
        raise BadInput(f"`prompt` should hold token ids from 0 to {files.tokenizer.size - 1}.")
    return value


def _check_limits(request: Request, prediction: str) -> None:
    if len(request.stop) > MAX_STOPS or any(len(s) > MAX_STOP_CHARACTERS for s in request.stop):
        raise bad_value(
            "stop", f"`stop` may hold {MAX_STOPS} texts of {MAX_STOP_CHARACTERS} characters."
        )
    if len(prediction.encode()) > MAX_PREDICTION_BYTES:
        raise bad_value(
            "prediction", f"`prediction` is over the limit of {MAX_PREDICTION_BYTES >> 20} MiB."
        )


def _switch(fields: Mapping[str, Any], key: str, default: bool) -> bool:
    value = fields.get(key)
    if value is not None and not isinstance(value, bool):
        raise bad_value(key, f"`{key}` should be true or false, not {value!r:.60}.")
    return default if value is None else value


@contextmanager
def _blaming(param: str | None, code: str = "invalid_value") -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        named = str(error) if not param or param in str(error) else f"`{param}`: {error}"
        code = _TOO_LONG if isinstance(error, PromptTooLong) else code
        raise Refusal(400, code, named, param=param) from None
