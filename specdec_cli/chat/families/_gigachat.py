"""GigaChat 3, whose call is a turn of its own, and 3.1, which has a marker for it."""

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import JSON_CALL

_TURN = CallForm("<|message_sep|>\n\nfunction call<|role_sep|>\n", JSON_CALL)
_MARKED = CallForm("<|function_call|>", JSON_CALL)

GIGACHAT_3 = Family("GigaChat 3", ("<|role_sep|>", "function call"), (_TURN,))
GIGACHAT_3_1 = Family("GigaChat 3.1", (_MARKED.opening,), (_MARKED,))
