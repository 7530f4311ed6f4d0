"""Tencent's Hy3, whose markers all end in the name of its edition."""

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Tags
from specdec_cli.chat.families._family import Family

_EDITION = ":opensource"


def _marked(pattern: str) -> str:
    return pattern.replace(">", f"{_EDITION}>")


_CALLS = CallForm(
    _marked("<tool_calls>\n"),
    _marked("<tool_call>$name<tool_sep>\n$arguments</tool_call>"),
    _marked("\n</tool_calls>"),
    Tags(_marked("<arg_key>$key</arg_key>\n<arg_value>$value</arg_value>\n")),
    separator="\n",
)
_THOUGHTS = ThoughtMarkers(_marked("<think>"), _marked("</think>"))

HUNYUAN = Family("Hy3", (_EDITION, "<tool_sep"), (_CALLS,), thoughts=_THOUGHTS)
