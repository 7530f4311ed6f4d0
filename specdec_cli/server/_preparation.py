"""From an API's request to the internal one. What can be refused is refused here."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, StrictBool

from specdec_cli._errors import BadInput
from specdec_cli._validation import BadKey
from specdec_cli.chat._encoder import PromptTooLong
from specdec_cli.chat._messages import Message, listed, parse_messages
from specdec_cli.config._question import Question
from specdec_cli.config._request_body import Body
from specdec_cli.config._settings import Request, Settings
from specdec_cli.engine.assembly._constraints import matcher_for
from specdec_cli.engine.assembly._masking import check_logit_bias
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.server._refusals import Refusal, bad_value, too_long

MAX_CHOICES = 16
MAX_STOPS = 64
MAX_STOP_CHARACTERS = 1024
MAX_PREDICTION_BYTES = 2**20

Choices = Annotated[int, Field(ge=1, le=MAX_CHOICES)]
# For the routes that continue a text, and apply no template.
CHAT_ONLY = dict.fromkeys(
    ("messages", "system", "tools", "chat_template_kwargs"),
    "This route applies no chat template, so it cannot use {}. Use /v1/chat/completions.",
)
_CONSTRAINTS = ("response_format", "json_schema", "format", "grammar", "tool_choice", "tools")


@dataclass(frozen=True)
class Cutoff:
    """Where an editor wants a completion to end early. 0 turns a rule off."""

    indent: int = 0  # Before a line that is indented less.
    seconds: float = 0.0  # At the first line end after this time.
    at_once: bool = False  # Before any text, when the prompt is only to be cached.


@dataclass(frozen=True)
class Prepared:
    """The one internal request."""

    body: "ApiRequest"
    prompt: list[int]
    request: Request
    messages: list[Message] | None = None  # With None, the answer is raw text.
    choices: int = 1
    cutoff: Cutoff = Cutoff()
    shortened: list[str] = field(default_factory=list)  # The keys whose text was cut to fit.


class ApiRequest(Body):
    """What the requests of all APIs share. Each thereby takes every key that `Body` knows."""

    # Keys that belong to another route or a retired form, with what to tell the client.
    MISPLACED: ClassVar[dict[str, str]] = {}
    REQUIRED: ClassVar[tuple[str, ...]] = ()  # Keys that must be there, if only empty.
    SOURCE: ClassVar[str] = "messages"  # The key that is blamed for a bad prompt.

    stream: StrictBool = False
    cache_prompt: StrictBool = True
    return_tokens: StrictBool = False

    @classmethod
    def checked(cls, data: Mapping[str, Any]) -> Self:
        """Raises a `Refusal` that names the first key that cannot be honoured."""
        for key, advice in cls.MISPLACED.items():
            _refuse([key] if data.get(key) else [], advice)
        for key in cls.REQUIRED:
            if data.get(key) is None:
                raise bad_value(key, f"`{key}` is missing.")
        try:
            body = cls.read(data)
        except BadKey as error:
            raise bad_value(error.key, str(error)) from None
        _refuse(body.unsupported, "specdec cannot honour {}. Leave that out.")
        fixed = [key for key in body.unknown if key in Settings.model_fields]
        _refuse(fixed, "A request cannot set {}. That is for the flags of `specdec serve`.")
        return body

    def prepare(self, defaults: Request, files: ModelFiles) -> Prepared:
        """Makes the prompt. `check` then tells whether it can be answered."""
        raise NotImplementedError

    def conversation(
        self, messages: object, defaults: Request, files: ModelFiles, choices: int = 1
    ) -> Prepared:
        """`messages` are in the form of OpenAI's chat API."""
        question = Question.of(parse_messages(messages, f"`{self.SOURCE}`"), self)
        request = _request(question, defaults).changed(stop_scope="content")
        if request.tools and (request.raw or not files.target.chat_template):
            _refuse(["tools"], "Without a chat template there is no place for {}.")
        prompt = files.encode(question.messages, request)
        return Prepared(self, prompt, request, question.messages, choices)

    def raw_request(self, defaults: Request) -> Request:
        request = _request(Question([], self.values), defaults)
        return request.changed(raw=True, system=None, tools=(), tool_choice="auto")

    def constraint_key(self) -> str | None:
        """The key that is blamed for a schema or a grammar that cannot be enforced."""
        return next((key for key in _CONSTRAINTS if key in self.model_fields_set), None)


def prepare(body: ApiRequest, defaults: Request, files: ModelFiles) -> Prepared:
    with blaming(body.SOURCE):
        return body.prepare(defaults, files)


def check(prepared: Prepared, files: ModelFiles) -> None:
    """Refuses what would fail later, when a stream already has its 200."""
    body, request = prepared.body, prepared.request
    try:
        files.check_fits(len(prepared.prompt))
    except BadInput as error:
        raise too_long(body.SOURCE, error) from None
    if len(request.stop) > MAX_STOPS or any(len(s) > MAX_STOP_CHARACTERS for s in request.stop):
        key = body.spelling("stop")
        raise bad_value(
            key, f"`{key}` may hold {MAX_STOPS} texts of {MAX_STOP_CHARACTERS} characters."
        )
    if len(body.prediction.encode()) > MAX_PREDICTION_BYTES:
        raise bad_value(
            "prediction", f"`prediction` is over the limit of {MAX_PREDICTION_BYTES >> 20} MiB."
        )
    with blaming("logit_bias"):
        check_logit_bias(files, request)
    with blaming(body.constraint_key()):
        matcher_for(files, prepared.prompt, request)


@contextmanager
def blaming(param: str | None) -> Iterator[None]:
    """Turns bad input into a 400 that names `param`."""
    try:
        yield
    except PromptTooLong as error:
        raise too_long(param, error) from None
    except BadInput as error:
        named = str(error) if not param or param in str(error) else f"`{param}`: {error}"
        raise bad_value(param, named) from None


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
