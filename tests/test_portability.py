import ast
from pathlib import Path

import specdec_cli

POSIX_ONLY = {"curses", "fcntl", "grp", "pty", "pwd", "readline", "resource", "termios", "tty"}


def test_no_module_needs_one_that_windows_lacks_in_order_to_load():
    imported = set()
    for path in Path(specdec_cli.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert "ctypes" in imported
    assert imported & POSIX_ONLY == set()
