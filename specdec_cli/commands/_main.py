"""The entry point: the list of commands, and how each kind of failure ends the process."""

import errno
import io
import os
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from specdec_cli import __version__
from specdec_cli._errors import EnvironmentFailure, SpecdecError
from specdec_cli.commands._bench import bench
from specdec_cli.commands._doctor import doctor
from specdec_cli.commands._generate import generate
from specdec_cli.commands._options import WholeVariables
from specdec_cli.commands._profiles import profiles
from specdec_cli.commands._pull import pull
from specdec_cli.commands._tune import tune
from specdec_cli.commands._verbosity import verbose
from specdec_cli.commands._verify import verify

_INTERRUPTED, _STDOUT_CLOSED = 130, 141

app = typer.Typer(
    name="specdec",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for _command in (generate, bench, verify, tune, pull, profiles, doctor):
    app.command(cls=WholeVariables)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"specdec {__version__}")
        raise typer.Exit


@app.callback()
def _specdec(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Local text generation with speculative decoding: the same tokens, sooner.

    Example: specdec generate "Write a Python function that reverses a string."
    """


def main() -> NoReturn:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # As after `2>&-`.
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    # Left alone, the usual way to cancel a CI job would skip every clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="specdec")
    except SystemExit as ended:
        if isinstance(ended.__context__, BrokenPipeError):
            _leave_now(_STDOUT_CLOSED)
        if ended.code == _INTERRUPTED:
            _leave_now(_INTERRUPTED)
        raise
    except KeyboardInterrupt:
        _leave_now(_INTERRUPTED)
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
        message = f"specdec has a bug: {error!r}\nRerun with --verbose for the traceback."
        _fail(message, EnvironmentFailure.exit_code)
    sys.exit(0)


def _fail(message: str, code: int) -> NoReturn:
    from specdec_cli.display._console import print_error

    if verbose.is_set():
        traceback.print_exc()
    print_error(message)
    _leave_now(code)


def _leave_now(code: int) -> NoReturn:
    """Skip Python's shutdown, which would wait for a native call or flush to a closed pipe."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
