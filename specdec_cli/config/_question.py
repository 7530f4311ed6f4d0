"""One thing to answer: a conversation, and what came with it about how to answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from specdec_cli._errors import BadInput
from specdec_cli._reporter import Reporter
from specdec_cli.chat._messages import Message, listed
from specdec_cli.config._request_body import Body
from specdec_cli.datasets._input import read_conversation
from specdec_cli.datasets._sources import name_of

_SESSION_VERSION = 1


@dataclass(frozen=True)
class Question:
    messages: list[Message]
    values: dict[str, Any] = field(default_factory=dict)  # Fields of a `Request`.
    prediction: str = ""

    @classmethod
    def of(cls, messages: list[Message], body: Body) -> "Question":
        """A body's `system` would replace the conversation's own, so the two are joined."""
        if "system" not in body.values:
            return cls(messages, body.values, body.prediction)
        opening = list(takewhile(lambda message: message["role"] == "system", messages))
        texts = dict.fromkeys([body.values["system"], *(each["content"] for each in opening)])
        values = body.values | {"system": "\n\n".join(texts)}
        return cls(messages[len(opening) :], values, body.prediction)


def read_prompt(
    prompt: str | None,
    files: Sequence[Path],
    messages: Path | None,
    reporter: Reporter,
    *,
    strict: bool = False,
    verbatim: bool = False,
) -> Question:
    """With `strict` an empty file is refused, and with `verbatim` files keep their blank ends."""
    conversation, keys = read_conversation(
        prompt, files, messages, reporter, strict=strict, verbatim=verbatim
    )
    if messages is None:
        return Question(conversation)
    where = name_of(messages)
    version = keys.pop("version", _SESSION_VERSION)
    if version not in (_SESSION_VERSION, str(_SESSION_VERSION)):
        raise BadInput(
            f"{where} has version {version!r:.20}, and this specdec reads version "
            f"{_SESSION_VERSION}. Upgrade specdec."
        )
    return Question.of(conversation, body_beside_messages(keys, where, reporter))


def body_beside_messages(keys: dict[str, Any], where: str, reporter: Reporter) -> Body:
    try:
        body = Body.read(keys)
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    if unused := [*body.unsupported, *body.unknown, *(["prompt"] if keys.get("prompt") else [])]:
        reporter.notice(f"{where}: specdec cannot use {listed(unused)}, and answers without.")
    return body
