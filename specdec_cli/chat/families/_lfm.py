"""Liquid's LFM2 and LFM2.5, which write a list of Python calls."""

from dataclasses import replace

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Json, Keywords
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import JSON_CALL

PYTHON_CALLS = CallForm(
    "<|tool_call_start|>",
    "$name($arguments)",
    "<|tool_call_end|>",
    Keywords(),
    ", ",
    brackets=("[", "]"),
)
_JSON = replace(PYTHON_CALLS, call=JSON_CALL, notation=Json())

LFM = Family("LFM2", ("List of tools: ", "<|im_start|>"), (PYTHON_CALLS,), (_JSON,))
