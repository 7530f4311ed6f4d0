"""A GPU's logits depend on how many blocks of 256 cells its call reaches."""

import json

import pytest
from typer.testing import CliRunner

from specdec_cli.commands._app import app
from tests.support.engines import loaded
from tests.support.stand_in_gpus import SimulatedCuda
from tests.support.tiny_models import write_tiny_model


def verified(folder, monkeypatch, architecture, smallest):
    cuda = SimulatedCuda(monkeypatch)
    cuda.offset = lambda size, position: (
        9 * size if size < smallest else (position + size - 1) // 256
    )
    target = write_tiny_model(folder / "target.gguf", architecture, quant="Q8_0")
    draft = write_tiny_model(folder / "draft.gguf", architecture, quant="Q8_0", noise=0.05)
    prompts = folder / "prompts.txt"
    prompts.write_text(f"{'a' * 221}\n{'b' * 480}\n")
    line = f"verify -m {target} -md {draft} -t 1 -k 9 -n 40 --prompts {prompts} --json -q"
    return json.loads(CliRunner().invoke(app, line.split()).stdout)


@pytest.mark.parametrize(
    ("architecture", "smallest"), [("llama", 1), ("sliding-window", 5), ("hybrid-snapshots", 2)]
)
def test_guesses_across_a_block_s_edge_keep_every_logit(
    tmp_path, monkeypatch, architecture, smallest
):
    report = verified(tmp_path, monkeypatch, architecture, smallest)
    assert report["bit_exact"]
    assert report["longest_context"] > 512
    assert (report["identical"], report["max_logit_difference"]) == (True, 0)


def test_a_model_whose_calls_cannot_stop_at_an_edge_is_not_called_exact(tmp_path, monkeypatch):
    cuda = SimulatedCuda(monkeypatch)
    cuda.offset = lambda size, position: 9 * (size == 1) + (position + size - 1) // 256
    monkeypatch.setattr("specdec_cli.backend._kernels.preference", lambda on_cpu: [])
    model = write_tiny_model(tmp_path / "m.gguf", "hybrid", quant="Q8_0")
    with loaded(model, threads=1, kernels="flash") as generate:
        assert not generate.models.bit_exact


def test_a_windowed_model_takes_room_as_its_answer_grows_and_keeps_its_tokens(
    tmp_path, monkeypatch
):
    SimulatedCuda(monkeypatch, kernels_from=(2,))
    model = write_tiny_model(
        tmp_path / "m.gguf", "sliding-window", quant="Q8_0", trained_context=2**16
    )
    prompt, sampled = list(range(200)), {"threads": 1, "temperature": 0.9, "max_tokens": 1300}
    with loaded(model, ctx=2000, **sampled) as generate:
        expected = generate(prompt).tokens
    with loaded(model, longest_prompt=200, isolated=False, **sampled) as generate:
        context = generate.engine.target.context
        generate(prompt, max_tokens=60000, stop=["e"])
        assert context.size < 1500
        assert generate(prompt).tokens == expected
        assert context.size >= 1500
