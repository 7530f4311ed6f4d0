"""Meta's Llama 3, whose call is the whole answer and has no marker."""

from dataclasses import replace

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family

_CALLS = CallForm(
    "", '{"name": "$name", "parameters": $arguments}', leads_message=True, needs_offer=True
)
_TAGGED = replace(_CALLS, opening="<|python_tag|>", leads_message=False)

LLAMA = Family("Llama 3", ("<|start_header_id|>", '"parameters": '), (_CALLS,), (_TAGGED,))
