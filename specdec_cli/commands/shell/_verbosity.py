"""`--verbose`: llama.cpp's log now, and a traceback if the command fails."""

import threading

verbose = threading.Event()


def be_verbose() -> None:
    from specdec_cli.backend import _library

    verbose.set()
    _library.show_log()
