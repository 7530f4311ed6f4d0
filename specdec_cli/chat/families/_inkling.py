"""Thinking Machines' Inkling: a row of messages, each of one kind of content."""

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family

_START, _END = "<|message_model|>", "<|end_message|>"
_THOUGHTS = ThoughtMarkers(
    "<|content_thinking|>",
    _END + _START,
    "<|content_text|>",
    _END,
    framing=(_START, "<|content_model_end_sampling|>"),
    separate_messages=True,
)
_CALLS = CallForm(
    "",
    '$name<|content_invoke_tool_json|>{"name":"$name","args":$arguments}',
    _END,
    between=_START,
    leads_message=True,
    forced_after=(_START,),
)

INKLING = Family(
    "Inkling",
    ("<|content_invoke_tool_json|>",),
    (_CALLS,),
    thoughts=_THOUGHTS,
    no_thoughts={"reasoning_effort": 0.0},
)
