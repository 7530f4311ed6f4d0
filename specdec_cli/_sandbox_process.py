"""The process of a sandbox: a JSON request on each line in, and its job's reply on each line out.

This file and the job's run as scripts. They import nothing from the package, to start quickly.
"""

import faulthandler
import importlib.util
import json
import os
import sys
from contextlib import suppress


def _limit_memory(limit: int) -> None:
    """Not every kernel will do it, so the parent watches too."""
    if sys.platform != "win32":
        import resource

        for kind, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, limit)):
            with suppress(ValueError, OSError):  # It is lower already, or not to be had.
                resource.setrlimit(kind, (most, most))


def _serve(path: str, memory_limit: int) -> None:
    _limit_memory(memory_limit)
    spec = importlib.util.spec_from_file_location("job", path)
    assert spec and spec.loader
    job = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(job)
    print(os.getpid(), flush=True)
    for line in sys.stdin.buffer:
        try:
            seconds, request = json.loads(line)
            # This watchdog needs no interpreter lock, and fires even if the parent was killed.
            faulthandler.dump_traceback_later(seconds, exit=True)
            reply = json.dumps({"result": job.answer(request)})
        except MemoryError:
            reply = json.dumps({"exceeded": "memory"})
        faulthandler.cancel_dump_traceback_later()
        print(reply, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
