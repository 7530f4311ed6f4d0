"""What all of specdec's JSON has in common, read or written."""

import json
import re

SCHEMA = 1
MAX_VALUES = 3_000_000
MAX_ITEMS = 50_000
_LIST_START = re.compile(r'\s*(?:\{\s*"prompts"\s*:\s*)?\[\s*(?:\[\s*(?![]\s]))*+')
_COMMA = re.compile(r"\s*,\s*")


def check_count(text: str) -> None:
    """Refuse a list of too many values. Parsed, tiny ones take twenty times their size."""
    if len(text) <= MAX_VALUES or sum(map(text.count, ",[{")) <= MAX_VALUES:
        return
    decoder, gap = json.JSONDecoder(), _LIST_START.match(text)
    for _ in range(MAX_ITEMS):
        try:
            gap = gap and _COMMA.match(text, decoder.raw_decode(text, gap.end())[1])
        except (ValueError, RecursionError):
            return  # The real parser will say where.
    if gap:
        raise ValueError(
            f"it holds more than the limit of {MAX_ITEMS:,} items with {MAX_VALUES:,} values. "
            "Write one record a line."
        )


def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """An `object_pairs_hook`. Left alone, the parser would silently keep the last value."""
    unique: dict[str, object] = {}
    for key, value in pairs:
        if key in unique:
            raise ValueError(f"the key {key!r:.40} is there twice. Keep only one.")
        unique[key] = value
    return unique


def syntax_fault(error: json.JSONDecodeError) -> str:
    """Return the cause of the error, naming the faults that pasting and editing bring in."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 80]
    if after.startswith("```"):
        return "a Markdown fence"
    if after.startswith(("//", "/*", "#")):
        return "a comment"
    if re.match(r",\s*[]}]", "," + after if before.endswith(",") else after):
        return "a comma after the last item"
    return error.msg
