"""Muse, whose messages each name a recipient: itself, the user or a tool."""

from dataclasses import replace

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Tags
from specdec_cli.chat.families._family import Family

_THOUGHTS = ThoughtMarkers(
    " to=self<|message|>",
    "<|eom|><|start|>assistant",
    " to=user<|message|>",
    framing=("<|eom|>", "<|eot|>", "<|start|>assistant", "<|message|>", "to=$name<|message|>"),
    separate_messages=True,
)
_BODY = CallForm(
    "<atem:function_calls>\n",
    '<atem:invoke name="$name">\n$arguments</atem:invoke>',
    "\n</atem:function_calls>",
    Tags('<atem:parameter name="$key">$value</atem:parameter>\n'),
)
_MESSAGE = replace(
    _BODY,
    opening="",
    call=f" to=$name<|message|>{_BODY.opening}{_BODY.call}",
    between=_THOUGHTS.close,
    leads_message=True,
)

MUSE = Family("Muse", ("<atem:function_calls>",), (_MESSAGE,), (_BODY,), _THOUGHTS)
