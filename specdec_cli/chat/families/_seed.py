"""ByteDance's Seed-OSS."""

from dataclasses import replace

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._notations import Tags
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import FUNCTION_TAGS

SEED_THOUGHTS = ThoughtMarkers("<seed:think>", "</seed:think>")
_CALLS = replace(
    FUNCTION_TAGS,
    opening="<seed:tool_call>\n",
    closing="\n</seed:tool_call>",
    notation=Tags("<parameter=$key>$value</parameter>\n"),
)

SEED = Family("Seed-OSS", ("<seed:tool_call>",), (_CALLS,), thoughts=SEED_THOUGHTS)
