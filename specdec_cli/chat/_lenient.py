"""Calls that a model wrote in the wrong form or place.

Each must be whole, name an offered tool and be able to mean nothing else. So each is read to its
end before anything is released.
"""

from collections.abc import Sequence
from dataclasses import replace

from specdec_cli.chat.calls._cursor import Cursor, Malformed, Reading
from specdec_cli.chat.calls._form import CallForm, Offered
from specdec_cli.chat.calls._patterns import match
from specdec_cli.chat.families._hermes import JSON
from specdec_cli.chat.families._lfm import PYTHON_CALLS


def _without_opening(form: CallForm) -> CallForm:
    return replace(form, opening="", needs_offer=True)


_BARE_JSON = _without_opening(JSON)
_BARE_PYTHON = _without_opening(PYTHON_CALLS)
_TAGS = ("tools", "tool", "function", "function_call")
_WRAPPERS = (("```", "```"), *((f"<{tag}>", f"</{tag}>") for tag in _TAGS), ("", ""))


class HeldCalls:
    """A sink that keeps the calls, each as its name and its arguments."""

    def __init__(self) -> None:
        self.calls: list[tuple[str, str]] = []

    def begin(self, name: str) -> None:
        self._name, self._pieces = name, list[str]()

    def add(self, arguments: str) -> None:
        self._pieces.append(arguments)

    def end(self) -> None:
        self.calls.append((self._name, "".join(self._pieces)))


def whole_answer(
    cursor: Cursor, forms: Sequence[CallForm], offered: Offered, held: HeldCalls
) -> Reading[None]:
    """An answer that is nothing but calls: without their markers, or in a code fence."""
    opener = yield from cursor.take(*(opener for opener, _ in _WRAPPERS))
    if opener == "```":
        yield from cursor.take("json", "xml", "python", "tool_code", "tool_call")
    first = yield from cursor.skip_space()
    bare = [_BARE_JSON, _BARE_PYTHON] if first == "[" else [_BARE_JSON]
    if (yield from cursor.sees(*offered)):  # Some forms start with the name.
        bare += [_without_opening(form) for form in forms if form.call.startswith("$name[")]
    yield from _blocks(cursor, (*bare, *(forms if opener else ())), offered, held)
    yield from match(cursor, dict(_WRAPPERS)[opener])
    yield from _end(cursor)


def end_of_thought(
    cursor: Cursor, forms: Sequence[CallForm], offered: Offered, held: HeldCalls
) -> Reading[None]:
    """Calls with which the answer ends, though its thought was never closed."""
    bare = (_without_opening(form) for form in forms if form.inner_trigger.startswith("<"))
    yield from _blocks(cursor, (*forms, *bare), offered, held)
    yield from _end(cursor)


def unopened(cursor: Cursor, form: CallForm, offered: Offered, held: HeldCalls) -> Reading[None]:
    """A block without its opening. JSON is common in answers, so that needs its closing."""
    closed = yield from form.read(cursor, offered, held, opened=False)
    if not closed and form.inner_trigger == "{":
        raise Malformed


def _blocks(
    cursor: Cursor, forms: Sequence[CallForm], offered: Offered, held: HeldCalls
) -> Reading[None]:
    while True:
        for form in forms:
            block = HeldCalls()
            if (yield from cursor.tries(form.read(cursor, offered, block))):
                held.calls += block.calls
                break
        else:
            break
    if not held.calls or any(name not in offered for name, _ in held.calls):
        raise Malformed


def _end(cursor: Cursor) -> Reading[None]:
    yield from cursor.skip_space()
    if not (yield from cursor.has_ended()):
        raise Malformed
