"""Drafting that pauses before each model call, so that several sequences can share the call.

`Model.score` only queues a call. The first to ask for a row makes all queued calls in one pass.
"""

from collections.abc import Generator, Iterator
from typing import TypeVar

Result = TypeVar("Result")
Pausing = Generator[None, None, Result]


def finish(work: Pausing[Result]) -> Result:
    """Run it alone, to its end."""
    return together([work])[0]


def together(works: list[Pausing[Result]]) -> list[Result]:
    """Run each to its next pause, in turn, until all have ended."""
    results: dict[int, Result] = {}
    while len(results) < len(works):
        for index, work in enumerate(works):
            try:
                if index not in results:
                    next(work)
            except StopIteration as end:
                results[index] = end.value
    return [results[index] for index in range(len(works))]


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
