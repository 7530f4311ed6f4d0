"""Moonshot's Kimi K2 and K3."""

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Tags
from specdec_cli.chat.families._family import Family

_K2_CALLS = CallForm(
    "<|tool_calls_section_begin|>",
    "<|tool_call_begin|>${?functions.}$name:$id<|tool_call_argument_begin|>"
    "$arguments<|tool_call_end|>",
    "<|tool_calls_section_end|>",
    separator="",
)
_K3_THOUGHTS = ThoughtMarkers(
    "<|open|>think<|sep|>",
    "<|close|>think<|sep|>",
    "<|open|>response<|sep|>",
    "<|close|>response<|sep|>",
    framing=("<|close|>message<|sep|>",),
)
_K3_CALLS = CallForm(
    "<|open|>tools<|sep|>",
    '<|open|>call tool="$name" index="$id"<|sep|>$arguments<|close|>call<|sep|>',
    "<|close|>tools<|sep|>",
    Tags('<|open|>argument key="$key" type="$type"<|sep|>$value<|close|>argument<|sep|>'),
    separator="",
    forced_after=(_K3_THOUGHTS.before_content, _K3_THOUGHTS.after_content),
)

KIMI_K2 = Family("Kimi K2", (_K2_CALLS.opening,), (_K2_CALLS,))
KIMI_K3 = Family("Kimi K3", ("<|open|>", "<|sep|>"), (_K3_CALLS,), thoughts=_K3_THOUGHTS)
