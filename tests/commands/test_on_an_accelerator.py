"""The commands on a real device backend. .ci/vulkan runs these on a software device."""

import pytest

from specdec_cli.backend.calibration import _calibrator
from specdec_cli.backend.placement import _devices
from specdec_cli.commands._app import app
from tests.releases.interfaces import run
from tests.support.tiny_models import write_tiny_model

pytestmark = [
    pytest.mark.accelerator,
    pytest.mark.skipif(not _devices.accelerators(), reason="this build sees no accelerator"),
]


@pytest.fixture(scope="module", params=["tiny", pytest.param("135M", marks=pytest.mark.weights)])
def model(request, tmp_path_factory):
    if request.param == "135M":
        return request.getfixturevalue("smollm2")()
    path = tmp_path_factory.mktemp("accelerator") / "tiny.gguf"
    return write_tiny_model(path, quant="Q8_0", trained_context=4096)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(params=["auto", "2"], ids=["whole", "partial"])
def flags(request, model, home, monkeypatch, specdec_home):
    monkeypatch.setenv("SPECDEC_HOME", str(home))  # Each placement is calibrated once.
    line = f"-m {model} -md lookup -t 1 --gpu-layers {request.param}"
    if model.stem == "tiny" or not _devices.accelerators()[0].description.startswith("llvmpipe"):
        return line
    if request.param == "auto":
        pytest.skip("calibrating all of SmolLM2 would take a software device an hour")
    monkeypatch.setattr(_calibrator, "_LARGE_PARAMETERS", 0)  # The shorter probe of large models.
    return f"{line} --kernels flash"


def digits(count):
    """Both tokenizers make a token of each digit, and lookup can guess the next."""
    return ("1234567" * count)[:count]


def test_the_model_is_on_the_device_and_has_exact_batch_sizes(flags):
    found = run(app, f"doctor {flags}")["pair"]
    print(found["device"], found["kernels"], found["widths"])
    assert found["device"].startswith(_devices.accelerators()[0].kind)
    assert found["device"].endswith(", 2 layers") == ("--gpu-layers 2" in flags)
    assert found["bit_exact"]
    assert found["padding_cost"] > 0


def test_speculation_keeps_every_logit_past_256_and_512_tokens(flags, tmp_path):
    prompts = tmp_path / "prompts.txt"
    prompts.write_text(f"{digits(247)}\n{digits(503)}\n")
    report = run(app, f"verify {flags} --raw --prompts {prompts} -n 14 -k 5")
    assert report["longest_context"] > 512
    assert (report["identical"], report["max_logit_difference"]) == (True, 0)


def test_a_cached_prompt_gives_the_same_tokens(flags):
    line = f"generate {digits(520)} {flags} --raw --cache -n 6 --temperature 1 --seed 1"
    fresh, cached = run(app, line), run(app, line)
    assert (fresh["stats"]["cached_tokens"], cached["stats"]["cached_tokens"]) == (0, 512)
    assert cached["tokens"] == fresh["tokens"]
