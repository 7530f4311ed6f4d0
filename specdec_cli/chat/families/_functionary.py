"""MeetKai's Functionary. In 3.2 each message starts with the name of its recipient."""

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family

_TAGGED = CallForm("", "<function=$name>$arguments</function>", between="", needs_offer=True)
_FIRST = CallForm("", "$name\n$arguments", between=">>>", leads_message=True, needs_offer=True)
_LATER = CallForm(">>>", _FIRST.call, needs_offer=True)

FUNCTIONARY_3_1 = Family("Functionary 3.1", ("<|start_header_id|>", "<function="), (_TAGGED,))
FUNCTIONARY_3_2 = Family(
    "Functionary 3.2", (">>>all",), (_FIRST,), (_LATER,), before_content="all\n"
)
