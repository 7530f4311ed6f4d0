"""Patterns such as `<invoke name="$name">`, which both read and write a stretch of markup.

| `$name`, `$id`, `$type` | A word. |
| `$key` | Any text on one line. |
| `${?text}` | Written as `text`, which a reader does not insist on. |
| `${word:text}`, `${any:text}` | Written as `text`, and read as any word or any short text. |

White space is written as it stands, and a reader accepts more or less of it.
"""

import functools
import re
from collections.abc import Iterator

from specdec_cli.chat.calls._cursor import Cursor, Malformed, Reading

_FIELD = re.compile(r"\$(name|id|type|key)|\$\{(\?|word:|any:)([^}]*)\}")
_WORD = re.compile(r"[\w.:/-]{0,200}")
_LONGEST_TEXT = 200


def written(pattern: str, **fields: str) -> str:
    """A field that is not given stays as it is."""
    return _FIELD.sub(lambda found: found[3] or fields.get(found[1], found[0]), pattern)


def lead_of(pattern: str) -> str:
    """The text with which each match starts, or an empty string if a field comes first."""
    kind, text = next(iter(_steps(pattern)), ("", ""))
    return text if kind == "text" else ""


def match(cursor: Cursor, pattern: str) -> Reading[dict[str, str]]:
    """Read the pattern, and return its fields."""
    fields, steps = {}, _steps(pattern)
    for index, (kind, text) in enumerate(steps):
        following = steps[index + 1][1] if steps[index + 1 :] else ""
        if kind == "text":
            yield from cursor.expect(text)
            continue
        yield from cursor.skip_space()
        if kind == "?":
            yield from cursor.take(text)
        elif kind in ("key", "any:"):
            fields[kind] = yield from _short_text(cursor, following)
        else:
            word = yield from cursor.take_run(_WORD)
            if following == ":":  # A name may hold colons of its own, and the last one ends it.
                word, colon, rest = word.rpartition(":")
                cursor.at -= len(colon + rest)
            fields[kind] = word
        if kind in ("name", "key") and not fields[kind]:
            raise Malformed
    return fields


def _short_text(cursor: Cursor, end: str) -> Reading[str]:
    start = cursor.at
    while not (yield from cursor.sees(end)):
        if (yield from cursor.peek()) in ("", "\n") or cursor.at - start == _LONGEST_TEXT:
            raise Malformed
        cursor.at += 1
    return cursor.text[start : cursor.at].strip()


@functools.lru_cache(maxsize=1024)
def _steps(pattern: str) -> tuple[tuple[str, str], ...]:
    def steps() -> Iterator[tuple[str, str]]:
        done = 0
        for field in _FIELD.finditer(pattern):
            yield from (("text", word) for word in _split(pattern[done : field.start()]))
            yield field[1] or field[2], field[3] or ""
            done = field.end()
        yield from (("text", word) for word in _split(pattern[done:]))

    return tuple(steps())


def _split(text: str) -> list[str]:
    """Into the pieces between which a model may put white space."""
    return text.replace("><", "> <").split()
