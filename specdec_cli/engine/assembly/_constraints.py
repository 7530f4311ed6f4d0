"""What a request's schema, grammar or choice of tool demands of its answer."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import Request, Settings
from specdec_cli.decoding._records import FinishReason
from specdec_cli.grammar._grammars import Grammar, from_schema, from_text, from_tools
from specdec_cli.grammar._reading import read_grammar, read_json_schema

if TYPE_CHECKING:
    from specdec_cli.engine.loading._files import ModelFiles
    from specdec_cli.grammar._matcher import Matcher
    from specdec_cli.grammar._thought import AroundThought

_NO_PARAMETERS: dict[str, object] = {"properties": {}}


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
    _content(request)
    _arguments(request, lambda notice: None)


def is_constrained(request: Request) -> bool:
    return request.json_schema is not None or request.grammar is not None or _must_call(request)


def is_complete(request: Request, finish_reason: FinishReason | None) -> bool:
    """False if a limit or a stop text cut a constrained answer off, however whole it may look."""
    # The mask allows the model to end only where the constraint is met.
    return finish_reason == "eos" or not is_constrained(request)


def matcher_for(
    files: "ModelFiles", prompt: Sequence[int], request: Request
) -> "Matcher | AroundThought | None":
    if not is_constrained(request):
        return None
    # Only a constrained answer pays for importing llguidance.
    from specdec_cli.grammar._answer import AnswerGrammar, Demand

    special_tokens = files.tokenizer.control_tokens | files.tokenizer.user_defined_tokens
    content = None if _must_call(request) else _content(request, special_tokens)
    one_call = isinstance(request.tool_choice, dict) or not request.parallel_tool_calls
    demand = Demand(content, _arguments(request, files.dialogue.notice), one_call)
    markers = files.dialogue.thought_markers(prompt)
    if markers and request.raw and not markers.opened:
        markers = None
    if markers and content and markers.close in (request.grammar or ""):
        markers = None  # That grammar describes the thought too.
    grammar = AnswerGrammar(files.tokenizer, demand, files.dialogue.family, markers)
    return grammar.compile(len(prompt), may_think=request.reasoning != "off")


def _must_call(request: Request) -> bool:
    return request.tool_choice not in ("auto", "none")


def _content(request: Request, special_tokens: Mapping[str, int] | None = None) -> Grammar | None:
    if request.json_schema is not None and request.grammar is not None:
        raise BadInput("--json-schema and --grammar both describe the answer. Give only one.")
    if request.json_schema is not None:
        return from_schema(request.json_schema)
    return None if request.grammar is None else from_text(request.grammar, special_tokens)


def _arguments(request: Request, notice: Callable[[str], None]) -> dict[str, Grammar]:
    """For each tool that a constrained answer may call, the grammar of its arguments."""
    if request.tool_choice == "none" or not is_constrained(request):
        return {}
    functions = [tool["function"] for tool in request.tools]
    if isinstance(choice := request.tool_choice, dict):
        functions = [each for each in functions if each["name"] == choice["function"]["name"]]
    if _must_call(request) and not functions:
        raise BadInput("tool_choice demands a call of a tool that is not among the tools.")
    schemas = {each["name"]: each.get("parameters") or _NO_PARAMETERS for each in functions}
    return from_tools({name: each | {"type": "object"} for name, each in schemas.items()}, notice)
