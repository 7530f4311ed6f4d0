"""Upstage's Solar Open: a row of messages, each of one kind of content."""

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family

_THOUGHTS = ThoughtMarkers(
    "<|think|>",
    "<|end|><|begin|>assistant",
    "<|content|>",
    framing=("<|end|>", "<|begin|>assistant", "<|calls|>", "<|flush|>"),
    separate_messages=True,
)
_CALLS = CallForm(
    "<|tool_calls|>",
    "<|tool_call:begin|>$id<|tool_call:name|>$name<|tool_call:args|>$arguments<|tool_call:end|>",
    separator="",
    id_pattern="[A-Za-z0-9_-]{1,40}",
)

SOLAR = Family(
    "Solar Open",
    ("<|tool_call:begin|>",),
    (_CALLS,),
    thoughts=_THOUGHTS,
    no_thoughts={"reasoning_effort": "minimal"},
)
