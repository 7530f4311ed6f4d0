"""Google's Gemma 4."""

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Quoted
from specdec_cli.chat.families._family import Family

GEMMA_THOUGHTS = ThoughtMarkers("<|channel>thought", "<channel|>", padding="\n")
_CALLS = CallForm(
    "<|tool_call>", "call:$name$arguments<tool_call|>", notation=Quoted('<|"|>'), between=""
)

GEMMA = Family("Gemma 4", (_CALLS.opening,), (_CALLS,), thoughts=GEMMA_THOUGHTS)
