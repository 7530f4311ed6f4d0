"""Qwen3-Coder, Qwen3.5, Nemotron 3, Step 3.5 and LFM3."""

from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import FUNCTION_TAGS, JSON, KEY_TAGS

QWEN_CODER = Family(
    "Qwen3-Coder", ("<tool_call>", "<function="), (FUNCTION_TAGS,), (JSON, KEY_TAGS)
)
