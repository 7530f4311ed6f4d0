"""OpenBMB's MiniCPM 5."""

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Tags
from specdec_cli.chat.families._family import Family

_CALLS = CallForm(
    "",
    '<function name="$name">$arguments</function>',
    notation=Tags('<param name="$key">$value</param>', wrapper=("<![CDATA[", "]]>")),
    between="\n",
)

MINICPM = Family("MiniCPM 5", ("<function name=", "<param name="), (_CALLS,))
