"""Drafting that pauses before each model call, so that several sequences can share the call.

`Model.score` only queues a call. The first to ask for a row makes all queued calls in one pass.
"""

from collections.abc import Generator, Iterator
from typing import TypeVar

Result = TypeVar("Result")
Pausing = Generator[None, None, Result]


def finish(work: Pausing[Result]) -> Result:
    """Run it alone, to its end."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: Result = end.value
        return result


def at_once(result: Result) -> Pausing[Result]:
    yield from ()
    return result


def next_after_pauses(items: Iterator[Result | None]) -> Pausing[Result | None]:
    """The next item, or None at the end. Among the items, None is a pause."""
    for item in items:
        if item is not None:
            return item
        yield
    return None
