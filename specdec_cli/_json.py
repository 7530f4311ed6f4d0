"""What all of specdec's JSON has in common, read or written."""

import json
import re

SCHEMA = 1
MAX_VALUES = 3_000_000
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


def check_count(text: str) -> None:
    """Parsed, a file of tiny values takes twenty times its size, so they are counted first."""

    def too_many(text: str) -> bool:
        return len(text) > MAX_VALUES and sum(map(text.count, ",[{")) > MAX_VALUES

    if too_many(text):
        outside = _STRING.sub("", text, count=MAX_VALUES // 3)
        if too_many(outside):
            raise ValueError(f"it holds more than the limit of {MAX_VALUES:,} values. Split it.")


def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """An `object_pairs_hook`. Left alone, the parser would silently keep the last value."""
    unique: dict[str, object] = {}
    for key, value in pairs:
        if key in unique:
            raise ValueError(f"the key {key!r:.40} is there twice. Keep only one.")
        unique[key] = value
    return unique


def syntax_fault(error: json.JSONDecodeError) -> str:
    """The parser's own words say little about what pasting and editing bring in."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 80]
    if after.startswith("```"):
        return "a Markdown fence"
    if after.startswith(("//", "/*", "#")):
        return "a comment"
    if re.match(r",\s*[]}]", "," + after if before.endswith(",") else after):
        return "a comma after the last item"
    return error.msg
