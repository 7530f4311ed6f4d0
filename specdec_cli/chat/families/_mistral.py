"""Mistral's models, whose form has changed twice."""

from dataclasses import replace

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import JSON_CALL

MISTRAL_THOUGHTS = ThoughtMarkers("[THINK]", "[/THINK]")
_ID = "[A-Za-z0-9]{9}"
_NAMED = CallForm("[TOOL_CALLS]", "$name[ARGS]$arguments", between="")
_WITH_ID = replace(_NAMED, call="$name[CALL_ID]$id[ARGS]$arguments", id_pattern=_ID)
_LIST = CallForm("[TOOL_CALLS]", JSON_CALL, separator=", ", brackets=("[", "]"))
_LIST_WITH_IDS = replace(_LIST, call=JSON_CALL[:-1] + ', "id": "$id"}', id_pattern=_ID)

MISTRAL = Family("Mistral", ("[TOOL_CALLS]", "[ARGS]"), (_NAMED,), (_WITH_ID, _LIST))
MISTRAL_SMALL = Family(
    "Mistral Small 3.2", ("[TOOL_CALLS]", "[CALL_ID]"), (_NAMED, _WITH_ID), (_LIST,)
)
MISTRAL_NEMO = Family(
    "Mistral Nemo", ("[TOOL_CALLS]",), (_LIST, _LIST_WITH_IDS), (_NAMED, _WITH_ID)
)
