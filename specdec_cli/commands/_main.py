"""The entry point, and how each kind of failure ends the process. It imports little at first."""

import errno
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from specdec_cli._errors import EnvironmentFailure, SpecdecError

_INTERRUPTED, _STDOUT_CLOSED = 130, 141


def main() -> NoReturn:
    try:
        # Left alone, the usual way to cancel a CI job would skip every clean-up.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        _run()
    except KeyboardInterrupt:
        _leave_now(_INTERRUPTED)
    sys.exit(0)


def _run() -> None:
    from specdec_cli.commands.shell._streams import prepare_streams

    prepare_streams()
    try:
        code = _run_command()
        sys.stdout.flush()  # A full disk shows here, and would else be Python's exit 120.
        if code == _INTERRUPTED:
            _leave_now(code)
        sys.exit(code)
    except BrokenPipeError:
        _leave_now(_STDOUT_CLOSED)
    except SpecdecError as error:
        _fail(str(error), error.exit_code)
    except MemoryError:
        _fail("Out of memory. Reduce --ctx, or take a smaller model.", EnvironmentFailure.exit_code)
    except OSError as error:
        # This is how Windows reports a pipe whose reader has gone.
        if sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename:
            _leave_now(_STDOUT_CLOSED)
        _fail(str(error), EnvironmentFailure.exit_code)
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            _leave_now(_INTERRUPTED)  # An import that is interrupted may report another error.
        message = f"specdec has a bug: {error!r}\nRerun with --verbose for the traceback."
        _fail(message, EnvironmentFailure.exit_code)


def _run_command() -> int:
    import typer

    from specdec_cli.commands._app import app

    try:
        return app(prog_name="specdec", standalone_mode=False) or 0
    except SystemExit as ended:
        if isinstance(ended.__context__, BrokenPipeError):  # typer would make that exit 1.
            _leave_now(_STDOUT_CLOSED)
        raise
    except typer.Abort:
        return _INTERRUPTED
    except typer.TyperException as error:  # A mistake on the command line.
        from specdec_cli.display._console import inert

        error.message = inert(error.message)
        error.show()  # type: ignore[attr-defined]
        _fail_as_json(error.format_message(), error.exit_code)
        return error.exit_code


def _fail(message: str, code: int) -> NoReturn:
    import traceback

    from specdec_cli.commands.shell._verbosity import verbose
    from specdec_cli.display._console import print_error

    with suppress(OSError):
        if verbose.is_set():
            traceback.print_exc()
        print_error(message)
    _fail_as_json(message, code)
    _leave_now(code)


def _fail_as_json(message: str, code: int) -> None:
    from specdec_cli.commands.shell._parsing import json_wanted
    from specdec_cli.display._console import print_json_error

    if json_wanted.is_set():
        with suppress(OSError):
            print_json_error(message, code)


def _leave_now(code: int) -> NoReturn:
    """Skip Python's shutdown, which would wait for a native call or flush to a closed pipe."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    os._exit(code)
