"""Tries grammars in a process of their own, where one that crashes or never ends does no harm."""

import functools
import json
import subprocess
import sys
from pathlib import Path

from specdec_cli._errors import EnvironmentFailure

MAX_SECONDS = 2  # Of the processor's time.
TOO_COMPLEX = f"it takes more than {MAX_SECONDS} s or too much memory to compile. Simplify it"
_PATIENCE = 30


@functools.lru_cache(maxsize=32)
def faults_of(*grammars: str) -> tuple[str, ...]:
    """For each grammar in llguidance's form, what is wrong with it, or an empty string."""
    script = Path(__file__).with_name("_trial_process.py")
    try:
        trial = subprocess.run(
            [sys.executable, "-P", script, str(MAX_SECONDS)],
            input=json.dumps(grammars).encode(),
            capture_output=True,
            timeout=_PATIENCE,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EnvironmentFailure(
            f"Cannot check the constraint: {error}. Try again when the machine is less busy."
        ) from None
    if trial.returncode > 0:
        cause = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise EnvironmentFailure(f"Cannot check the constraint: {cause}. Reinstall llguidance.")
    faults = [json.loads(line) for line in trial.stdout.splitlines()]
    return (*faults, *[TOO_COMPLEX] * (len(grammars) - len(faults)))
