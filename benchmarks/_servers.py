"""Starts the servers that the scripts measure, on free loopback ports, and stops them again."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.evaluation.bench._server import Server

SPECDEC_SERVE = [sys.executable, "-m", "specdec_cli", "serve"]


@contextmanager
def serving(name, command):
    """Yield the server and its process once it answers. Exit if it fails or logs an error."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = Server(name, f"http://127.0.0.1:{port}")
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        process = subprocess.Popen([*command, "--port", str(port)], stdout=log, stderr=log)
        try:
            while process.poll() is None and not _answers(server):
                time.sleep(0.5)
            if process.poll() is None:
                yield server, process
        finally:
            process.terminate()
            process.wait()
            log.seek(0)
            if "error:" in (text := log.read()) or process.returncode:
                sys.exit(f"{name} ended with {process.returncode}:\n{text[-3000:]}")


def _answers(server):
    try:
        server.facts()
    except EnvironmentFailure:
        return False
    return True
