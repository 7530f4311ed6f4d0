"""Tries grammars in a sandbox, where one that crashes or never ends does no harm."""

import functools
from pathlib import Path

from specdec_cli._sandbox import JobStopped, Sandbox

MAX_SECONDS = 2  # Of the processor's time.
MAX_MEMORY_BYTES = 2**30
TOO_COMPLEX = f"it takes more than {MAX_SECONDS} s or too much memory to compile. Simplify it"

_sandbox = Sandbox(
    Path(__file__).with_name("_trial_job.py"),
    "check the constraint",
    "Check that it runs and can import llguidance.",
)


@functools.lru_cache(maxsize=32)
def faults_of(*grammars: str) -> tuple[str, ...]:
    """For each grammar in llguidance's form, what is wrong with it, or an empty string."""
    try:
        faults = _sandbox.ask(grammars, MAX_SECONDS, MAX_MEMORY_BYTES) if grammars else []
    except JobStopped as stopped:
        faults = stopped.results
    return (*faults, *[TOO_COMPLEX] * (len(grammars) - len(faults)))
