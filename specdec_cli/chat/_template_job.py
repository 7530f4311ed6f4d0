"""The sandbox's job of rendering a chat template, as transformers would.

Jinja's own sandbox keeps a template away from Python, but has no limits on time or memory.
"""

import json
from datetime import datetime
from functools import lru_cache
from types import BuiltinMethodType
from typing import Any, NoReturn

from jinja2 import Template, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment


class _GenerationBlock(Extension):
    """`{% generation %}` marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(message: str) -> NoReturn:
    raise ValueError(message)


def _strftime_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)


def _tojson(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes for HTML and sorts keys, which models did not see in training."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


class _Environment(SandboxedEnvironment):
    """Jinja checks each call of `message.get`, which is most of the time for a long history."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute == "get":
            return obj.get
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is BuiltinMethodType and type(function.__self__) is dict:
            # Jinja adds these for functions that ask for its context.
            own = {key: kwargs[key] for key in kwargs if key not in ("_loop_vars", "_block_vars")}
            return function(*args, **own)
        return super().call(context, function, *args, **kwargs)


@lru_cache(maxsize=4)
def _compile(source: str) -> Template:
    # Kimi's templates append to lists. Each request has its own copy of the variables.
    environment = _Environment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationBlock]
    )
    environment.filters["tojson"] = _tojson
    environment.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)
    return environment.from_string(source)


def answer(request: dict[str, Any]) -> dict[str, str | None]:
    """The text is None if it is too long."""
    try:
        text = _compile(request["source"]).render(request["variables"])
        return {"text": text if len(text.encode()) <= request["max_bytes"] else None}
    except MemoryError:
        raise
    except TemplateSyntaxError as error:
        return {"error": f"line {error.lineno}: {error.message}"}
    except Exception as error:  # A template can raise whatever Python can.
        return {"error": str(error)[:300] or type(error).__name__}
