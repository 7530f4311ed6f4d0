"""Progress of slow work: bars on a terminal, an occasional plain line in a log."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

from rich import filesize
from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
from rich.table import Column
from rich.text import Text

from specdec_cli._reporter import Advance, Unit

# Drawing takes a core away from the model, and benchmarks run under these bars.
_REFRESHES_PER_SECOND = 2
# Long enough to hold several of a benchmark's slow steps.
_SPEED_WINDOW_SECONDS = 600
_FIRST_LINE_SECONDS = 2.0
_LONGEST_SILENCE_SECONDS = 60.0


def _status(task: Task) -> str:
    """As in `40% of 1.8 GB, 0:01:20 left`."""
    in_bytes = task.fields["unit"] == "bytes"
    parts = []
    if task.total:
        size = f" of {filesize.decimal(int(task.total))}" if in_bytes else ""
        parts.append(f"{task.percentage:.0f}%{size}")
    elif in_bytes:
        parts.append(filesize.decimal(int(task.completed)))
    elif task.completed:
        parts.append(f"{task.completed:.0f} done")
    if task.time_remaining:
        parts.append(f"{timedelta(seconds=int(task.time_remaining))} left")
    else:
        parts.append(f"{timedelta(seconds=int(task.elapsed or 0))} so far")
    return ", ".join(parts)


class _StatusColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_status(task), style="dim")


class ProgressBars:
    """A bar for each task under way, gone when the task ends."""

    def __init__(self, console: Console) -> None:
        description = Column(ratio=5, no_wrap=True, overflow="ellipsis")
        self._progress = Progress(
            TextColumn("{task.description}", markup=False, table_column=description),
            BarColumn(bar_width=None, table_column=Column(ratio=1)),
            _StatusColumn(Column(no_wrap=True)),
            console=console,
            transient=True,
            expand=True,
            refresh_per_second=_REFRESHES_PER_SECOND,
            speed_estimate_period=_SPEED_WINDOW_SECONDS,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    @contextmanager
    def task(self, description: str, total: float | None, unit: Unit) -> Iterator[Advance]:
        task = self._progress.add_task(description, total=total, unit=unit)
        try:
            self._progress.start()
            yield partial(self._progress.advance, task)
        finally:
            self._progress.remove_task(task)
            if self._progress.tasks:
                self._progress.refresh()
            else:
                self._progress.stop()


class ProgressLines:
    """Says what is under way, less and less often. Quick tasks are never mentioned."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._progress = Progress(disable=True, speed_estimate_period=_SPEED_WINDOW_SECONDS)

    @contextmanager
    def task(self, description: str, total: float | None, unit: Unit) -> Iterator[Advance]:
        done = threading.Event()
        if not self._progress.tasks:
            # A thread, since work such as loading a model reports nothing until it ends.
            threading.Thread(target=self._narrate, args=(done,), daemon=True).start()
        task = self._progress.add_task(description, total=total, unit=unit)
        try:
            yield partial(self._progress.advance, task)
        finally:
            self._progress.remove_task(task)
            done.set()

    def _narrate(self, done: threading.Event) -> None:
        silence = _FIRST_LINE_SECONDS
        with suppress(BrokenPipeError):
            while not done.wait(silence):
                if tasks := self._progress.tasks:
                    line = "; ".join(f"{task.description}: {_status(task)}" for task in tasks)
                    self._console.print(line, soft_wrap=True)
                silence = min(silence * 3, _LONGEST_SILENCE_SECONDS)
