"""Cohere's Command models."""

from dataclasses import replace

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family

COMMAND_THOUGHTS = ThoughtMarkers(
    "<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"
)
_CALLS = CallForm(
    "<|START_ACTION|>",
    '{"tool_call_id": "$id", "tool_name": "$name", "parameters": $arguments}',
    "<|END_ACTION|>",
    separator=",\n    ",
    brackets=("[\n    ", "\n]"),
)
_IN_WORDS = CallForm(
    "Action: ```json\n",
    '{"tool_name": "$name", "parameters": $arguments}',
    "```",
    separator=",\n    ",
    brackets=("[\n    ", "\n]"),
    needs_offer=True,
)

COMMAND = Family(
    "Command",
    (_CALLS.opening,),
    (_CALLS,),
    thoughts=COMMAND_THOUGHTS,
    no_thoughts={"reasoning": False},
)
COMMAND_MOE = replace(
    COMMAND,
    name="Command MoE",
    signs=(_CALLS.opening, "<|START_TEXT|>"),
    thoughts=replace(
        COMMAND_THOUGHTS,
        before_content="<|START_TEXT|>",
        after_content="<|END_TEXT|>",
        framing=(COMMAND_THOUGHTS.before_content, COMMAND_THOUGHTS.after_content),
    ),
)
COMMAND_R = Family("Command R", ("<|CHATBOT_TOKEN|>", "Action:"), (_IN_WORDS,))
