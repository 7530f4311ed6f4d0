import os
import signal

import pytest
from huggingface_hub import constants
from hypothesis import settings

from specdec_cli.models.hub import _copies

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the commands that we interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Threads that spin while they wait would starve the other worker's.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")

pytest_plugins = ["tests.support.real_models"]


@pytest.fixture(scope="session", autouse=True)
def _no_models_of_the_user(tmp_path_factory):
    """A run without --draft searches the caches, and must not find what the user keeps there."""
    empty, find = tmp_path_factory.mktemp("caches"), _copies.lm_studio_folders
    theirs = find()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLAMA_CACHE", str(empty))
        patch.setenv("HF_HUB_CACHE", str(empty))
        patch.setattr(constants, "HF_HUB_CACHE", str(empty))
        patch.setattr(_copies, "lm_studio_folders", lambda: [f for f in find() if f not in theirs])
        yield


@pytest.fixture(autouse=True)
def specdec_home(tmp_path, monkeypatch):
    """Keep each test away from the user's own settings and stored files."""
    for name in [name for name in os.environ if name.startswith("SPECDEC_")]:
        monkeypatch.delenv(name)
    home = tmp_path / "specdec-home"
    monkeypatch.setenv("SPECDEC_HOME", str(home))
    return home
