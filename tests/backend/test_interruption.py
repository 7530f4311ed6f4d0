import signal
import sys
import threading
import time

import pytest

from specdec_cli.backend import _library


@pytest.mark.skipif(sys.platform == "win32", reason="it signals one thread")
@pytest.mark.parametrize("obeys", [True, False])
def test_nothing_may_be_freed_while_an_interrupted_call_still_runs(monkeypatch, obeys):
    monkeypatch.setattr(_library, "_abandoned", threading.Event())
    monkeypatch.setattr(_library, "_STOPPING_SECONDS", 60 if obeys else 0.05)
    released, returned = threading.Event(), threading.Event()

    def call():
        time.sleep(0.05)  # So that the signal finds the caller waiting.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait()
        returned.set()

    try:
        with pytest.raises(KeyboardInterrupt):
            _library.interruptible(call, stop=released.set if obeys else lambda: None)
        assert _library.safe_to_free() == returned.is_set() == obeys
    finally:
        released.set()
