"""The colours that the live text and the tables share."""

from specdec_cli.decoding._records import TARGET

REJECTED = "red strike"
_ORIGINS = {"draft": "green", "lookup": "cyan", "grammar": "yellow", TARGET: "none"}


def origin_style(origin: str) -> str:
    return _ORIGINS.get(origin, "magenta")
