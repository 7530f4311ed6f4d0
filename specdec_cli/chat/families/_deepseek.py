"""DeepSeek's models. The bars in their markers are full-width ones."""

from dataclasses import replace

from specdec_cli.chat.calls._form import CallForm
from specdec_cli.chat.calls._notations import Tags
from specdec_cli.chat.families._family import Family

_BAR, _SPACE = "\N{FULLWIDTH VERTICAL LINE}", "\N{LOWER ONE EIGHTH BLOCK}"
_DSML = f"{_BAR}DSML{_BAR}"


def _marker(words: str) -> str:
    return f"<{_BAR}{words.replace(' ', _SPACE)}{_BAR}>"


_BEGIN, _SEPARATOR, _END = map(_marker, ("tool call begin", "tool sep", "tool call end"))
_V3_1_CALLS = CallForm(
    _marker("tool calls begin"),
    f"{_BEGIN}$name{_SEPARATOR}$arguments{_END}",
    _marker("tool calls end"),
    separator="",
)
_R1_CALLS = replace(
    _V3_1_CALLS,
    call=f"{_BEGIN}function{_SEPARATOR}$name\n```json\n$arguments\n```{_END}",
    separator="\n",
)
_V3_2_CALLS = CallForm(
    f"<{_DSML}function_calls>\n",
    f'<{_DSML}invoke name="$name">\n$arguments</{_DSML}invoke>',
    f"\n</{_DSML}function_calls>",
    Tags(
        f'<{_DSML}parameter name="$key" string="$type">$value</{_DSML}parameter>\n',
        {"string": "true"}
        | dict.fromkeys(("number", "boolean", "null", "array", "object"), "false"),
    ),
    separator="\n",
    forced_after=("\n\n",),
)
_V4_CALLS = replace(
    _V3_2_CALLS, opening=f"<{_DSML}tool_calls>\n", closing=f"\n</{_DSML}tool_calls>"
)

DEEPSEEK_R1 = Family("DeepSeek R1", (_BEGIN, "```json"), (_R1_CALLS,), (_V3_1_CALLS,))
DEEPSEEK_V3_1 = Family("DeepSeek V3.1", (_BEGIN,), (_V3_1_CALLS,), (_R1_CALLS,))
DEEPSEEK_V3_2 = Family("DeepSeek V3.2", (_DSML, "function_calls"), (_V3_2_CALLS,), (_V4_CALLS,))
DEEPSEEK_V4 = Family("DeepSeek V4", (_DSML,), (_V4_CALLS,), (_V3_2_CALLS,))
