"""IFM's K2 Horizon, whose template offers more than one notation."""

from dataclasses import replace

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Json, Tags
from specdec_cli.chat.families._family import Family

_TAGS = CallForm(
    "<ifm|tool_calls>\n",
    "<ifm|tool_call>$name\n$arguments</ifm|tool_call>",
    "\n</ifm|tool_calls>",
    Tags("<ifm|arg_key>$key</ifm|arg_key>\n<ifm|arg_value>$value</ifm|arg_value>\n"),
    separator="\n",
)
_JSON = replace(
    _TAGS,
    call='<ifm|tool_call>{ "name": "$name", "arguments": $arguments}</ifm|tool_call>',
    notation=Json(),
)
_THOUGHTS = ThoughtMarkers("<ifm|think>", "</ifm|think>")

K2_HORIZON = Family("K2 Horizon", ("<ifm|tool_calls>",), (_TAGS,), (_JSON,), _THOUGHTS)
