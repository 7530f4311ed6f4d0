import errno
import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import llama_cpp
import numpy as np
import pytest

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.models._resolve import on_disk
from specdec_cli.models.convert import _convert, _safetensors
from specdec_cli.models.convert._architectures import ARCHITECTURES, Architecture
from specdec_cli.models.convert._store import path_for_folder
from specdec_cli.models.gguf._header import read_header
from tests.support.tiny_checkpoints import (
    BYTE_LEVEL,
    HEAD,
    HEADS,
    KV_HEADS,
    LAYERS,
    random_weights,
    write_checkpoint,
)
from tests.support.tiny_models import CHATML

TOKENS = list(range(40, 100))
FREQUENCIES = 500.0 ** (-np.arange(0, HEAD, 2) / HEAD)
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}


def llama3_frequency(frequency):
    wavelength = 2 * np.pi / frequency
    if wavelength < 64 / 4:
        return frequency
    if wavelength > 64:
        return frequency / 8
    blend = (64 / wavelength - 1) / 3
    return (1 - blend) * frequency / 8 + blend * frequency


def expected_logits(weights, frequencies=FREQUENCIES, layers=LAYERS, without_rope=()):
    """The forward pass in the checkpoint's own conventions."""
    count = len(TOKENS)
    angles = np.tile(np.outer(np.arange(count), frequencies), 2)

    def norm(x, weight):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight

    def heads(x):
        split = x.reshape(count, -1, HEAD).swapaxes(0, 1)
        return split if len(split) == HEADS else split.repeat(HEADS // KV_HEADS, 0)

    def rotate(x):
        first, second = np.split(x, 2, -1)
        return x * np.cos(angles) + np.concatenate([-second, first], -1) * np.sin(angles)

    embedding = weights["model.embed_tokens.weight"]
    x = embedding[TOKENS]
    for index in range(layers):
        w = {n.split(".")[-2]: v.T for n, v in weights.items() if f".{index}." in n}
        h = norm(x, w["input_layernorm"])
        q, k, v = (heads(h @ w[f"{name}_proj"]) for name in "qkv")
        if "q_norm" in w:
            q, k = norm(q, w["q_norm"]), norm(k, w["k_norm"])
        if index not in without_rope:
            q, k = rotate(q), rotate(k)
        scores = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(HEAD)))
        mixed = scores / scores.sum(-1, keepdims=True) @ v
        x = x + mixed.swapaxes(0, 1).reshape(count, -1) @ w["o_proj"]
        h = norm(x, w["post_attention_layernorm"])
        gate = h @ w["gate_proj"]
        x = x + (gate / (1 + np.exp(-gate)) * (h @ w["up_proj"])) @ w["down_proj"]
    return norm(x, weights["model.norm.weight"]) @ weights.get("lm_head.weight", embedding).T


def load(path, **options):
    return llama_cpp.Llama(str(path), n_threads=1, n_threads_batch=1, verbose=False, **options)


def error_of(path, expected):
    model = load(path, logits_all=True)
    model.eval(TOKENS)
    return np.abs(model.scores[: len(TOKENS)] - expected).max()


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint(tmp_path / "checkpoint")


def stored_files(home):
    return [path for path in home.rglob("*.gguf*") if path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("dtype", "quant", "shards", "tied", "tolerance"),
    [
        ("BF16", "F32", 1, False, 0.02),
        ("BF16", "F16", 3, True, 0.02),
        ("F16", "F32", 1, True, 0.02),
        ("F32", "BF16", 2, False, 0.15),
        ("BF16", "Q8_0", 1, False, 0.4),
    ],
)
def test_llama_cpp_computes_the_checkpoints_logits(
    tmp_path, fetch, monkeypatch, dtype, quant, shards, tied, tolerance
):
    monkeypatch.setattr(_safetensors, "_SLAB_VALUES", 1500)
    weights = random_weights(tied=tied)
    folder = write_checkpoint(tmp_path / "m", weights, dtype=dtype, shards=shards)
    path = fetch(f"{folder}:{quant}")
    assert (read_header(path).quant, read_header(path).chat_template) == (quant, CHATML)
    assert error_of(path, expected_logits(weights)) < tolerance


@pytest.mark.parametrize(
    ("config", "frequencies"),
    [
        ({"rope_scaling": {"type": "linear", "factor": 4}}, FREQUENCIES / 4),
        ({"rope_scaling": LLAMA3_ROPE}, [llama3_frequency(value) for value in FREQUENCIES]),
        ({"rope_parameters": {"rope_type": "default", "rope_theta": 500**2}}, FREQUENCIES**2),
    ],
)
def test_rope_scaling_is_carried_over(tmp_path, fetch, config, frequencies):
    path = fetch(f"{write_checkpoint(tmp_path / 'm', config=config)}:F32")
    assert error_of(path, expected_logits(random_weights(), frequencies)) < 0.02
    assert error_of(path, expected_logits(random_weights())) > 0.2


def test_smollm3_has_no_rope_in_every_fourth_layer(tmp_path, fetch):
    weights = random_weights(tied=True, layers=5)
    config = {"model_type": "smollm3", "num_hidden_layers": 5, "no_rope_layers": [1, 1, 1, 0, 1]}
    path = fetch(f"{write_checkpoint(tmp_path / 'm', weights, config=config)}:F32")
    assert read_header(path).architecture == "smollm3"
    assert error_of(path, expected_logits(weights, layers=5, without_rope=[3])) < 0.02
    assert error_of(path, expected_logits(weights, layers=5)) > 0.1


def test_a_llama_checkpoint_gives_the_file_that_release_0_2_gave(folder, fetch):
    """A benchmark's baseline is refused if the model's fingerprint has changed."""
    digest = hashlib.sha256(fetch(f"{folder}:BF16").read_bytes()).hexdigest()
    assert digest.startswith("3dc814d8ec9e0334")


def test_another_architecture_takes_only_a_row(tmp_path, fetch, monkeypatch):
    norms = [(f"attn_{x}_norm.weight", f"self_attn.{x}_norm.weight", "head_size") for x in "qk"]
    row = Architecture("qwen3", extra_vectors=tuple(norms), interleaves_rope=False)
    monkeypatch.setitem(ARCHITECTURES, "qwen3", row)
    weights = random_weights()
    for index in range(LAYERS):
        for _, name, _ in norms:
            weights[f"model.layers.{index}.{name}"] = (np.arange(HEAD, dtype="<f4") + 8) / 16
    path = fetch(f"{write_checkpoint(tmp_path / 'm', weights, config={'model_type': 'qwen3'})}:F32")
    assert error_of(path, expected_logits(weights)) < 0.02


def test_the_publishers_sampling_and_a_template_in_its_own_file_are_kept(folder, fetch):
    (folder / "generation_config.json").write_text('{"temperature": 0.5, "top_k": 20, "top_p": 1}')
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>"}))
    (folder / "chat_template.jinja").write_text("{# ─ #}{{ messages }}", encoding="utf-8")
    header = read_header(fetch(f"{folder}:F16"))
    sampling = [header.metadata[f"general.sampling.{key}"] for key in ("temp", "top_k", "top_p")]
    assert (sampling, header.chat_template) == ([0.5, 20, 1], "{# ─ #}{{ messages }}")
    (folder / "generation_config.json").write_text('{"temperature": "warm"}')
    with pytest.raises(BadInput, match=r"generation_config\.json has temperature = 'warm'"):
        fetch(f"{folder}:F16")


@pytest.mark.weights
def test_smollm2_keeps_its_tokens_and_its_answer(smollm2):
    model = load(smollm2("135M", "F16"))
    assert model.tokenize(b"What is the capital of Japan?") == [1780, 314, 260, 3575, 282, 3085, 47]
    question = [{"role": "user", "content": "What is the capital of Japan?"}]
    answer = model.create_chat_completion(question, temperature=0, max_tokens=16)
    assert answer["choices"][0]["message"]["content"] == "The capital of Japan is Tokyo."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": {"model_type": "gpt2"}}, "'gpt2' model"),
        ({"config": {"model_type": ["llama"]}}, "converts only llama, smollm3"),
        ({"config": {"model_type": "smollm3", "no_rope_layers": [1, 0]}}, "another pattern"),
        ({"config": {"model_type": "smollm3", "no_rope_layer_interval": 2}}, "another pattern"),
        ({"config": {"model_type": "smollm3", "use_sliding_window": True}}, "use_sliding_window"),
        ({"config": {"rope_scaling": {"rope_type": "yarn"}}}, "rope_type = 'yarn'"),
        ({"config": {"attention_bias": True}}, "attention_bias = True"),
        ({"config": {"hidden_size": "wide"}}, "hidden_size = 'wide'"),
        ({"config": {"num_hidden_layers": 3}}, "lacks the tensor model.layers.2"),
        ({"config": {"num_hidden_layers": 1}}, "Cannot convert the tensor model.layers.1"),
        ({"config": {"vocab_size": 10**12}}, "vocab_size"),
        ({"tokenizer": {"pre_tokenizer": {"type": "Metaspace"}}}, "its tokenizer is not"),
        ({"tokenizer": {"pre_tokenizer": {**BYTE_LEVEL, "add_prefix_space": True}}}, "is not"),
        ({"tokenizer": {"normalizer": {"type": "NFC"}}}, "its tokenizer is not"),
        ({"tokenizer": {"model": None}}, "Cannot read the tokenizer"),
        ({"dtype": "I8"}, "as I8"),
    ],
)
def test_what_would_not_be_faithful_is_refused(tmp_path, fetch, options, message):
    with pytest.raises(BadInput, match=message):
        fetch(str(write_checkpoint(tmp_path / "m", **options)))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", lambda data: data[:-9], "truncated"),
        ("model.safetensors", lambda data: b"version https://git-lfs", "LFS pointer"),
        ("model.safetensors", lambda data: b"<html>Sign in</html>", "not a safetensors file"),
        ("config.json", lambda data: data[:-1], r"Cannot read .*config\.json"),
    ],
)
def test_damaged_files_are_named(folder, fetch, name, damage, message):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(BadInput, match=message):
        fetch(str(folder))


def test_an_unknown_quantization_lists_the_known(folder, fetch):
    with pytest.raises(BadInput, match=r"to Q9_9\. Choose from .*Q4_K_M"):
        fetch(f"{folder}:q9_9")


def test_conversion_is_repeated_only_when_the_weights_change(folder, fetch):
    source = f"{folder}:F16"
    assert on_disk([source], "target") is None
    first = fetch(source)
    assert on_disk([source], "target") == first
    write_checkpoint(folder, random_weights(1), dtype="F32")
    assert read_header(fetch(source)).fingerprint != read_header(first).fingerprint


def test_a_disk_that_fills_leaves_nothing_and_a_rerun_finishes(
    folder, fetch, specdec_home, monkeypatch
):
    def fill_the_disk(source, destination, quant):
        destination.write_bytes(b"GGUF half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(EnvironmentFailure, match="No space left"):
        patch.setattr(_convert, "quantize", fill_the_disk)
        fetch(f"{folder}:Q8_0")
    assert stored_files(specdec_home) == []
    assert [fetch(f"{folder}:Q8_0")] == stored_files(specdec_home)


def test_too_little_space_is_found_beforehand(folder, fetch, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(EnvironmentFailure, match=r"is free.*SPECDEC_HOME"):
        fetch(str(folder))


def test_what_a_killed_conversion_left_is_cleared(folder, fetch, specdec_home):
    destination = path_for_folder(folder, "F16")
    destination.parent.mkdir(parents=True)
    for suffix in ("123.partial", "123.floats.partial"):
        destination.with_name(f"{destination.name}.{suffix}").write_bytes(b"GGUF half")
    assert [fetch(f"{folder}:F16")] == stored_files(specdec_home)


def test_several_at_once_convert_once(folder, fetch, monkeypatch):
    runs, produce = [], _convert._produce
    monkeypatch.setattr(_convert, "_produce", lambda *given: runs.append(produce(*given)))
    with ThreadPoolExecutor() as pool:
        paths = set(pool.map(fetch, [f"{folder}:F16"] * 3))
    assert (len(paths), len(runs)) == (1, 1)
