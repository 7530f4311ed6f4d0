"""Fireworks' FireFunction, whose template has its own names for the tools and the date."""

import json
from datetime import date

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import JSON_CALL

_CALLS = CallForm(" functools", JSON_CALL, separator=", ", brackets=("[", "]"), needs_offer=True)

FIREFUNCTION = Family(
    "FireFunction",
    ("functools",),
    (_CALLS,),
    variables=lambda tools: {"functions": json.dumps(tools), "datetime": str(date.today())},
)
