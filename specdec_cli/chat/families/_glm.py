"""GLM, Laguna, Ling and Spark. Their templates differ only in their line breaks."""

from dataclasses import replace

from specdec_cli.chat.calls._notations import Tags
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._hermes import FUNCTION_TAGS, JSON, KEY_TAGS

_IN_LINES = replace(
    KEY_TAGS,
    call="$name\n$arguments</tool_call>",
    notation=Tags("<arg_key>$key</arg_key>\n<arg_value>$value</arg_value>\n"),
    between="\n",
)
_LING = replace(
    _IN_LINES,
    call="$name\n$arguments\n</tool_call>",
    notation=Tags("<arg_key>$key</arg_key>\n<arg_value>$value</arg_value>"),
)

GLM = Family("GLM", ("<tool_call>", "<arg_key>"), (KEY_TAGS, _IN_LINES), (JSON, FUNCTION_TAGS))
LING = replace(GLM, name="Ling", signs=(*GLM.signs, "<role>ASSISTANT</role>"), calls=(_LING,))
