"""The styles that the live text and the tables share.

They come from the terminal's own palette and set no background, so they suit dark and light themes.
"""

from specdec_cli.decoding._records import TARGET

REJECTED = "red strike"
THOUGHT = "dim"
INLINE_CODE = "magenta"
CODE_BLOCK = "default"  # Text in this style gets no added line breaks, so that it can be copied.
LIST_MARKER = "not bold"  # The rows that a line of a list wraps into are indented by its width.
_ORIGINS = {"draft": "green", "lookup": "cyan", TARGET: "none"}


def origin_style(origin: str) -> str:
    return _ORIGINS.get(origin, "magenta")
