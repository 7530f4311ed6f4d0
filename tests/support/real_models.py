"""The real SmolLM2 models, downloaded and converted once and then kept between test runs."""

import functools
import os
from pathlib import Path
from unittest import mock

import platformdirs
import pytest
from huggingface_hub import constants

from specdec_cli._reporter import SilentReporter
from specdec_cli.models._resolve import resolve

# Taken before any test points the hub's variables at a stand-in.
_ENVIRONMENT, _HUB_CACHE = dict(os.environ), constants.HF_HUB_CACHE


@pytest.fixture(scope="session")
def smollm2():
    """From a size and a quantization to a GGUF path. A failed download fails the test."""
    cache = os.environ.get("TEST_MODEL_CACHE") or platformdirs.user_cache_path("specdec-tests")
    variables = {**_ENVIRONMENT, "SPECDEC_HOME": str(Path(cache).absolute())}

    @functools.cache
    def path_of(size: str = "135M", quant: str = "Q8_0") -> Path:
        source = f"HuggingFaceTB/SmolLM2-{size}-Instruct:{quant}"
        with (
            mock.patch.dict(os.environ, variables, clear=True),
            mock.patch.object(constants, "HF_HUB_CACHE", _HUB_CACHE),
        ):
            return resolve([source], "target", offline=False, reporter=SilentReporter())

    return path_of
