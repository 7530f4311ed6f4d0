"""MiniMax M1, M2 and M3, each with a form of its own."""

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Tags
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import JSON_CALL

M3_THOUGHTS = ThoughtMarkers("<mm:think>", "</mm:think>")
_M1_CALLS = CallForm("<tool_calls>\n", JSON_CALL, "\n</tool_calls>", separator="\n")
_M2_CALLS = CallForm(
    "<minimax:tool_call>\n",
    '<invoke name="$name">\n$arguments</invoke>',
    "\n</minimax:tool_call>",
    Tags('<parameter name="$key">$value</parameter>\n'),
    separator="\n",
)
_TAG = "]<]minimax[>[<"
_M3_CALLS = CallForm(
    f"{_TAG}tool_call>\n",
    f'{_TAG}invoke name="$name">$arguments{_TAG}/invoke>',
    f"\n{_TAG}/tool_call>",
    Tags(f"{_TAG}$key>$value{_TAG}/$key>", item_key="item"),
    separator="\n",
)

MINIMAX_M1 = Family("MiniMax M1", ("<tool_calls>",), (_M1_CALLS,))
MINIMAX_M2 = Family("MiniMax M2", ("<minimax:tool_call>",), (_M2_CALLS,))
MINIMAX_M3 = Family(
    "MiniMax M3",
    ("]<]minimax[>[",),
    (_M3_CALLS,),
    thoughts=M3_THOUGHTS,
    no_thoughts={"thinking_mode": "disabled"},
)
