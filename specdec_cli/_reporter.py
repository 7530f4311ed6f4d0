"""How slow or surprising work tells the user, without knowing about terminals."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, Protocol

Advance = Callable[[float], None]
Unit = Literal["steps", "bytes"]


class Reporter(Hashable, Protocol):
    def notice(self, text: str) -> None:
        """Say one thing that the user should know."""

    def remark(self, text: str) -> None:
        """Say what was chosen for the user, or could be. `--quiet` hides this."""

    def task(
        self, description: str, total: float | None = None, unit: Unit = "steps"
    ) -> AbstractContextManager[Advance]:
        """Show progress while the block runs; call the result with each amount done."""


class SilentReporter:
    """Shows nothing, and keeps the notices and remarks."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self.remarks: list[str] = []

    def notice(self, text: str) -> None:
        self.notices.append(text)

    def remark(self, text: str) -> None:
        self.remarks.append(text)

    @contextmanager
    def task(
        self, description: str, total: float | None = None, unit: Unit = "steps"
    ) -> Iterator[Advance]:
        yield lambda amount: None
