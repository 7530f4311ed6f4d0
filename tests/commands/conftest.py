import json
import os
import shutil
import subprocess
import sysconfig
from contextlib import contextmanager

import pytest

from tests.support.stand_in_hub import hub
from tests.support.tiny_models import write_tiny_model

__all__ = ["hub"]

PATIENCE = 300  # Only a guard against hanging.


class Installed:
    """Runs the installed command, as a script would."""

    def __init__(self, home):
        self.path = shutil.which("specdec", path=sysconfig.get_path("scripts"))
        assert self.path, "install the project first: pip install -e '.[dev]'"
        self.home = home

    @contextmanager
    def start(self, *arguments, env=None, **options):
        # LM Studio's models are found through HOME.
        homes = dict.fromkeys(("SPECDEC_HOME", "HOME"), str(self.home))
        variables = {**os.environ, **homes, **(env or {})}
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        command = [self.path, *map(str, arguments)]
        with subprocess.Popen(command, env=variables, **streams | options) as process:
            try:
                yield process
            finally:
                process.kill()  # Or a failing test would wait for it without end.

    def __call__(self, *arguments, code=0, feed=None, **options):
        if feed is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*arguments, **options) as process:
            out, err = process.communicate(feed, PATIENCE)
        assert process.returncode == code, err.decode()
        assert b"Traceback" not in err
        return out.decode(), err.decode()

    def json(self, *arguments, **options):
        result = json.loads(self(*arguments, "--json", **options)[0])
        assert result["schema"] == 1
        return result


@pytest.fixture(scope="session")
def specdec(tmp_path_factory):
    """Its home lasts for the session, so that each model is calibrated once."""
    return Installed(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def tiny_target(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny") / "target.gguf")


@pytest.fixture(scope="session")
def tiny_draft(tiny_target):
    return write_tiny_model(tiny_target.with_name("draft.gguf"), quant="Q8_0", noise=0.1)


@pytest.fixture(scope="session")
def pair(tiny_target, tiny_draft):
    return "-m", tiny_target, "--draft", tiny_draft, "-t", 1
