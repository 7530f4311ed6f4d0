"""IBM's Granite 3, whose template asks for this form but writes none. Granite 4 is as Hermes."""

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import JSON_CALL

_CALLS = CallForm("<|tool_call|>", JSON_CALL, separator=", ", brackets=("[", "]"))

GRANITE = Family("Granite 3", (_CALLS.opening,), (_CALLS,))
