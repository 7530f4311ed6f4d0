"""Apriel, which opens and closes its thought in words."""

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import JSON_CALL

_CALLS = CallForm("<tool_calls>", JSON_CALL, "</tool_calls>", separator=", ", brackets=("[", "]"))
_THOUGHTS = ThoughtMarkers(
    "Here are my reasoning steps:",
    "[BEGIN FINAL RESPONSE]",
    padding="\n",
    framing=("[BEGIN FINAL RESPONSE]", "[END FINAL RESPONSE]", "<|end|>"),
)

APRIEL = Family("Apriel", (_CALLS.opening, _THOUGHTS.close), (_CALLS,), thoughts=_THOUGHTS)
