"""Apertus, which writes a tool's name as the key of its arguments."""

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family

_CALLS = CallForm(
    "<|tools_prefix|>",
    '{"$name": $arguments}',
    "<|tools_suffix|>",
    separator=", ",
    brackets=("[", "]"),
)

APERTUS = Family(
    "Apertus",
    (_CALLS.opening,),
    (_CALLS,),
    thoughts=ThoughtMarkers("<|inner_prefix|>", "<|inner_suffix|>"),
)
