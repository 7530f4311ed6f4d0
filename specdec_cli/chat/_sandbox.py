"""The process that renders chat templates: a JSON request on each line in, a reply on each out.

A template is a program from a downloaded file. Jinja's sandbox keeps it away from Python, but
has no limits on time or memory: one `"x".ljust(10**10)` gets past any count of steps. A process
can be limited as a whole. This file runs as a script, so it imports nothing from the package.
"""

import faulthandler
import json
import os
import sys
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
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


@lru_cache(maxsize=4)
def _compile(source: str) -> Template:
    # Kimi's templates append to lists. Each request has its own copy of the variables.
    environment = SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationBlock]
    )
    environment.filters["tojson"] = _tojson
    environment.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)
    return environment.from_string(source)


def _answer(request: dict[str, Any]) -> dict[str, str]:
    try:
        text = _compile(request["source"]).render(request["variables"])
        if len(text.encode()) > request["max_bytes"]:
            return {"exceeded": "size"}
    except MemoryError:
        return {"exceeded": "memory"}
    except TemplateSyntaxError as error:
        return {"error": f"line {error.lineno}: {error.message}"}
    except Exception as error:  # A template can raise whatever Python can.
        return {"error": str(error)[:300] or type(error).__name__}
    return {"text": text}


def _limit_memory(limit: int) -> None:
    """Elsewhere the kernel will not do it, and the parent watches instead."""
    if sys.platform == "linux":
        import resource

        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _serve(memory_limit: int) -> None:
    _limit_memory(memory_limit)
    print(os.getpid(), flush=True)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        # This watchdog needs no interpreter lock, and still fires if the parent has been killed.
        faulthandler.dump_traceback_later(2 * request["seconds"], exit=True)
        reply = _answer(request)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
