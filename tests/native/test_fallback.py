"""Where the native kernels cannot run, or cannot run everything."""

import platform

import pytest

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._reporter import SilentReporter
from specdec_cli.backend._context import Context
from specdec_cli.backend.native import _build, _library
from specdec_cli.config._settings import Settings
from specdec_cli.engine._checkup import check_machine, check_models
from tests.support.engines import loaded
from tests.support.tiny_models import write_tiny_model


@pytest.fixture
def model(tmp_path):
    return write_tiny_model(tmp_path / "m.gguf", quant="Q8_0")


@pytest.fixture(params=["not compiled", "did not load", "other sources", "written for ggml 0.0"])
def cause(request, monkeypatch, tmp_path):
    monkeypatch.setattr(_library, "loaded", _library.loaded.__wrapped__)  # Without its memory.
    if request.param == "other sources":
        monkeypatch.setattr(_build, "sources_digest", lambda: "edited")
    elif request.param == "written for ggml 0.0":
        monkeypatch.setitem(_library._MATCHING, "ggml", "0.0")
    else:
        monkeypatch.setattr(_build, "LIBRARY", tmp_path / "libspecdec.so")
        if request.param == "did not load":
            _build.LIBRARY.write_text("Not a library.")
    return request.param


def doctor(model, **values):
    settings = Settings(target=str(model), draft="lookup", threads=1, **values)
    return check_models(settings, SilentReporter())


def test_without_the_library_it_runs_on_llama_cpp_and_says_so_once(model, cause):
    reporter = SilentReporter()
    for _ in range(2):
        with loaded(model, reporter=reporter, threads=1, max_tokens=5) as generate:
            assert generate.models.kernels != "native"
            assert len(generate("Hello").tokens) == 5
    assert [cause in notice for notice in reporter.notices] == [True]
    assert cause in check_machine()["native_kernels"]["problem"]
    with pytest.raises(EnvironmentFailure, match=f"--kernels native cannot run.*{cause}"):
        doctor(model, kernels="native")


def test_the_reference_code_runs_only_when_it_is_asked_for(model, monkeypatch):
    monkeypatch.setattr(_library, "runnable", lambda: ["scalar"])
    assert doctor(model)["kernels"] != "native"
    assert doctor(model, kernels="native")["kernels"] == "native"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mmx", "specdec has no kernels for it"),
        ("amx", "specdec has no kernels for it"),
        ("neon" if platform.machine() == "x86_64" else "avx2", "the compiler .* could not make it"),
    ],
)
def test_an_instruction_set_that_is_not_there_is_refused(model, monkeypatch, name, cause):
    monkeypatch.setenv("SPECDEC_ISA", name)
    with pytest.raises(BadInput, match=f"SPECDEC_ISA is {name}, but {cause}.*one of:.*scalar"):
        doctor(model, kernels="native")


def test_an_instruction_set_that_the_processor_lacks_is_refused(model, monkeypatch):
    monkeypatch.setattr(_library, "runnable", lambda: ["avx2"])
    monkeypatch.setenv("SPECDEC_ISA", "scalar")
    with pytest.raises(BadInput, match=r"this processor lacks it.*one of: avx2"):
        doctor(model, kernels="native")


def test_the_formats_of_0_2_get_a_calibration_of_their_own(tmp_path, monkeypatch):
    model = write_tiny_model(tmp_path / "m.gguf", quant="Q4_1")
    assert doctor(model, kernels="native")["left_to_llama_cpp"] == []
    monkeypatch.setenv("SPECDEC_FORMATS", "0.2")
    assert doctor(model, kernels="native")["left_to_llama_cpp"] == ["MUL_MAT q4_1"]
    monkeypatch.setenv("SPECDEC_FORMATS", "0.1")
    with pytest.raises(BadInput, match=r"SPECDEC_FORMATS is 0\.1, but it can only be all or 0\.2"):
        doctor(model, kernels="native")


def test_a_covered_model_is_exact_at_every_width(model):
    found = doctor(model, kernels="native")
    assert (found["left_to_llama_cpp"], found["widths"]) == ([], list(range(1, 33)))


def test_another_format_is_named_and_probed(tmp_path):
    found = doctor(write_tiny_model(tmp_path / "m.gguf", quant="NVFP4"), kernels="native")
    assert found["left_to_llama_cpp"] == ["MUL_MAT nvfp4"]
    assert 3 <= len(found["widths"]) <= 16


@pytest.mark.parametrize("shortest", [3, 200])
def test_an_operation_that_only_a_prompt_has_is_named(model, monkeypatch, shortest):
    decode, seen = Context.decode, set()

    def noting(self, tokens, position, rows):
        seen.update(["CUMSUM"] * (len(tokens) >= shortest))
        return decode(self, tokens, position, rows)

    monkeypatch.setattr(Context, "decode", noting)
    monkeypatch.setattr(_library.NativeModel, "left_to_llama_cpp", property(lambda _: tuple(seen)))
    assert doctor(model, kernels="native")["left_to_llama_cpp"] == ["CUMSUM"]


def test_a_prompt_that_another_backend_takes_is_noticed(model, monkeypatch):
    decode = Context.decode

    def with_blas(self, tokens, position, rows):
        return decode(self, tokens, position, rows) + 0.01 * (len(tokens) >= 32)

    monkeypatch.setattr(Context, "decode", with_blas)
    found = doctor(model, kernels="native")
    assert found["left_to_llama_cpp"] == ["a step that depends on the batch"]
