"""What a request's schema, grammar or choice of tool demands of its answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import Request, Settings
from specdec_cli.decoding._records import FinishReason
from specdec_cli.prompting.constraints._grammars import (
    Grammar,
    from_schema,
    from_text,
    serialised,
)
from specdec_cli.prompting.constraints._reading import read_grammar, read_json_schema

if TYPE_CHECKING:
    from specdec_cli.engine._files import ModelFiles
    from specdec_cli.prompting.constraints._matcher import Matcher


def with_constraint(settings: Settings, json_schema: str | None, grammar: Path | None) -> Settings:
    """Read and check the values of the two flags. Either replaces what a profile asks for."""
    if json_schema is not None or grammar is not None:
        settings = settings.changed(
            json_schema=None if json_schema is None else read_json_schema(json_schema),
            grammar=None if grammar is None else read_grammar(grammar),
        )
    check_constraint(settings)
    return settings


def check_constraint(request: Request) -> None:
    """Refuse what cannot be enforced. It needs no model, and is safe on a stranger's request."""
    _content_grammar(request)


def is_constrained(request: Request) -> bool:
    return request.json_schema is not None or request.grammar is not None


def is_complete(request: Request, finish_reason: FinishReason | None) -> bool:
    """False if a limit or a stop text cut a constrained answer off, however whole it may look."""
    # The mask allows the model to end only where the constraint is met.
    return finish_reason == "eos" or not is_constrained(request)


def matcher_for(files: "ModelFiles", prompt: Sequence[int], request: Request) -> "Matcher | None":
    content = _content_grammar(request)
    if content is None:
        return None
    from specdec_cli.prompting.constraints._matcher import Matcher  # It imports llguidance.

    return Matcher.compile(files.tokenizer, serialised(content), len(prompt))


def _content_grammar(request: Request) -> Grammar | None:
    if request.json_schema is not None and request.grammar is not None:
        raise BadInput("--json-schema and --grammar both describe the answer. Give only one.")
    if request.json_schema is not None:
        return from_schema(request.json_schema)
    return None if request.grammar is None else from_text(request.grammar)
