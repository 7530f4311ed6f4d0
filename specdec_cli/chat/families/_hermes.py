"""Hermes' JSON between `<tool_call>` tags, and two later notations for those tags."""

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Tags
from specdec_cli.chat.families._family import Family

JSON_CALL = '{"name": "$name", "arguments": $arguments}'
JSON = CallForm("<tool_call>\n", JSON_CALL, "\n</tool_call>", between="\n")
FUNCTION_TAGS = CallForm(
    "<tool_call>\n",
    "<function=$name>\n$arguments</function>",
    "\n</tool_call>",
    Tags("<parameter=$key>\n$value\n</parameter>\n"),
    between="\n",
)
KEY_TAGS = CallForm(
    "<tool_call>",
    "$name$arguments</tool_call>",
    notation=Tags("<arg_key>$key</arg_key><arg_value>$value</arg_value>"),
    between="",
    needs_offer=True,
)

HERMES = Family("Hermes", ("<tool_call>",), (JSON,), (FUNCTION_TAGS, KEY_TAGS))
