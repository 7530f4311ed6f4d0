"""Which drafts are offered for a target, and in what order. Only headers are read."""

from dataclasses import replace

import pytest

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli._reporter import SilentReporter
from specdec_cli.config._catalogue import target_named
from specdec_cli.config._draft_candidates import Target, draft_candidates
from specdec_cli.config._profiles import save_profile
from specdec_cli.models._active_size import active_bytes
from specdec_cli.models.gguf._header import read_header
from tests.support import tiny_heads
from tests.support.stand_in_hub import hub  # noqa: F401
from tests.support.tiny_models import write_tiny_model

SMOLLM2 = "SmolLM2-135M-Instruct-Q8_0"


def offered(target, scale=1):
    """`scale` makes the target count as that many times larger."""
    real = Target.of(read_header(target))
    scaled = replace(real, active_bytes=scale * real.active_bytes)
    return [candidate.name for candidate in draft_candidates(scaled)]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("HuggingFaceTB/SmolLM3-3B", {SMOLLM2: False}),
        ("smollm3", {SMOLLM2: False}),
        ("HuggingFaceTB/SmolLM2-1.7B-Instruct", {SMOLLM2: True}),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", {}),
        ("any/Qwen3-32B-GGUF", {"Qwen3-0.6B-Q8_0": True, SMOLLM2: False}),
        ("any/Qwen3-1.7B-GGUF", {SMOLLM2: False}),
        ("any/Llama-3.1-70B-GGUF", {"Llama-3.2-1B-Instruct-Q4_K_M": True, SMOLLM2: False}),
        ("any/gpt-oss-20b-GGUF", {"eagle3-gpt-oss-20b-Q8_0": True, SMOLLM2: False}),
        ("any/gpt-oss-120b-GGUF", {SMOLLM2: False}),
        ("any/Unheard-Of-24B-GGUF", {SMOLLM2: False}),
        ("any/Unheard-Of-7B-A1B-GGUF", {}),
    ],
)
def test_the_profiles_offer_drafts_by_family_and_size(model, expected):
    target = target_named(model, offline=True, reporter=SilentReporter())
    found = [(each.name, each.same_tokenizer, each.file) for each in draft_candidates(target)]
    assert found == [(name, same, None) for name, same in expected.items()]


def test_the_hub_is_asked_only_for_a_size_that_the_name_does_not_give(hub):  # noqa: F811
    hub.publish("own/repo", {"m-Q4_K_M.gguf": bytes(1234), "m-Q8_0.gguf": bytes(2000)})
    assert target_named("own/repo", offline=False, reporter=SilentReporter()).active_bytes == 1234
    assert hub.downloads == []
    with pytest.raises(BadInput, match="does not give its size"):
        target_named("own/repo", offline=True, reporter=SilentReporter())
    with pytest.raises(EnvironmentFailure, match="not found"):
        target_named("own/absent", offline=False, reporter=SilentReporter())


def test_active_weights_leave_out_the_idle_experts_and_the_embedding(tmp_path):
    model = read_header(write_tiny_model(tmp_path / "moe.gguf", "moe"))
    experts = 2 * 3 * 4 * 64 * 128 * 4  # Layers, matrices, experts, rows, columns, bytes.
    embedding = 264 * 64 * 4
    assert active_bytes(model) == model.size_bytes - experts // 2 - embedding


def test_a_draft_with_another_tokenizer_must_be_smaller_and_ranks_lower(tmp_path):
    target = write_tiny_model(tmp_path / "target.gguf")
    write_tiny_model(tmp_path / "sibling.gguf", quant="Q8_0")
    write_tiny_model(tmp_path / "foreign.gguf", quant="Q8_0", tokenizer="other")
    write_tiny_model(tmp_path / "large.gguf", quant="F16")
    assert offered(target) == ["sibling"]
    assert offered(target, scale=5)[:1] == ["sibling"]
    assert {"foreign", "large"} < set(offered(target, scale=5))


def test_the_own_head_comes_first_then_a_profiles_draft_then_the_rest(tmp_path, monkeypatch):
    target, _ = tiny_heads.write_pair(tmp_path, "mtp")
    known = write_tiny_model(tmp_path / "elsewhere" / "known.gguf", quant="F16")
    save_profile("mine", {"target": str(target), "draft": str(known)}, "")
    write_tiny_model(tmp_path / "beside.gguf", quant="Q8_0")
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "llama.cpp"))
    write_tiny_model(tmp_path / "llama.cpp" / "cached.gguf", quant="Q4_0")
    found = offered(target, scale=4)
    assert (found[:2], set(found[2:])) == (["mtp", "known"], {"beside", "cached"})


def test_files_that_cannot_draft_are_passed_over(tmp_path):
    target = write_tiny_model(tmp_path / "target.gguf")
    good = write_tiny_model(tmp_path / "good.gguf", quant="Q8_0")
    (tmp_path / "same-again.gguf").symlink_to(good)
    (tmp_path / "truncated.gguf").write_bytes(good.read_bytes()[:-500])
    (tmp_path / "empty.gguf").touch()
    (tmp_path / "dangling.gguf").symlink_to(tmp_path / "absent")
    (tmp_path / "folder.gguf").mkdir()
    write_tiny_model(tmp_path / "embedder.gguf", quant="Q8_0", metadata={"llama.pooling_type": 3})
    tiny_heads.eagle3(layers=(1, 2, 30)).write(tmp_path / "another-models-head.gguf", "F32")
    assert offered(target, scale=50) == ["good"]


def test_a_ready_made_file_of_the_listed_size_comes_before_its_larger_safetensors():
    target = target_named(
        "HuggingFaceTB/SmolLM2-360M-Instruct:F16", offline=True, reporter=SilentReporter()
    )
    (candidate,) = draft_candidates(target)
    assert [source.endswith("-GGUF:Q8_0") for source in candidate.sources] == [True, False]
