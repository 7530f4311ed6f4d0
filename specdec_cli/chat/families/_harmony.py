"""OpenAI's Harmony, of gpt-oss and LLM-jp 4: a row of messages, each with a header."""

from dataclasses import replace

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family

HARMONY_THOUGHTS = ThoughtMarkers(
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant",
    "<|channel|>final<|message|>",
    framing=(
        *("<|end|>", "<|return|>", "<|call|>", "<|start|>${word:assistant}"),
        *("<|channel|>${any:final}<|message|>", "to=${any:user}<|message|>"),
    ),
    separate_messages=True,
)
# The models write the first order, and their templates the second.
_CHANNEL_FIRST = CallForm(
    "",
    "<|channel|>${word:commentary} to=${?functions.}$name ${any:json}<|message|>$arguments",
    leads_message=True,
)
_RECIPIENT_FIRST = replace(
    _CHANNEL_FIRST,
    call=" to=${?functions.}$name${any:<|channel|>commentary json}<|message|>$arguments",
)

HARMONY = Family(
    "Harmony",
    (HARMONY_THOUGHTS.before_content,),
    (_CHANNEL_FIRST, _RECIPIENT_FIRST),
    thoughts=HARMONY_THOUGHTS,
    no_thoughts={"reasoning_effort": "low"},
    empty_thought=HARMONY_THOUGHTS.open + HARMONY_THOUGHTS.close,
)
