import os
import sys

import pytest

from tests.display.fakes import Terminal


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")


@pytest.fixture
def attach_terminal(monkeypatch, tmp_path):
    """Call it in the test itself: pytest puts its own streams back after the fixtures have run."""

    def attach(*, columns=60, rows=10, streams=("stdout", "stderr")):
        terminal = Terminal(device.fileno(), columns, rows)
        for name in streams:
            monkeypatch.setattr(sys, name, terminal)
        monkeypatch.setattr(os, "get_terminal_size", lambda *_: os.terminal_size((columns, rows)))
        monkeypatch.setattr("rich.console.detect_legacy_windows", lambda: False)
        return terminal

    with (tmp_path / "terminal").open("w") as device:
        yield attach
