"""Random llama checkpoints in the safetensors layout that Transformers saves."""

import json
from pathlib import Path

import numpy as np

from tests.support.tiny_models import CHATML, CONTROL_TOKENS, MERGES, byte_tokens

WIDTH, INNER, HEADS, KV_HEADS, LAYERS, ROWS = 64, 96, 4, 2, 2, 272
HEAD = WIDTH // HEADS
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}


def random_weights(
    seed: int = 0, *, tied: bool = False, layers: int = LAYERS
) -> dict[str, np.ndarray]:
    """Values that BF16 and F16 both hold exactly."""
    random = np.random.default_rng(seed)
    shapes = {"model.embed_tokens": (ROWS, WIDTH), "model.norm": (WIDTH,)}
    shapes |= {} if tied else {"lm_head": (ROWS, WIDTH)}
    for index in range(layers):
        layer = {
            "input_layernorm": (WIDTH,),
            "post_attention_layernorm": (WIDTH,),
            "self_attn.q_proj": (WIDTH, WIDTH),
            "self_attn.k_proj": (KV_HEADS * HEAD, WIDTH),
            "self_attn.v_proj": (KV_HEADS * HEAD, WIDTH),
            "self_attn.o_proj": (WIDTH, WIDTH),
            "mlp.gate_proj": (INNER, WIDTH),
            "mlp.up_proj": (INNER, WIDTH),
            "mlp.down_proj": (WIDTH, INNER),
        }
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return {
        f"{name}.weight": (random.integers(-32, 33, shape) / 128 + (len(shape) == 1)).astype("<f4")
        for name, shape in shapes.items()
    }


def write_checkpoint(
    folder: Path,
    weights: dict[str, np.ndarray] | None = None,
    *,
    dtype: str = "BF16",
    shards: int = 1,
    config: dict | None = None,
    tokenizer: dict | None = None,
) -> Path:
    weights = weights or random_weights()
    folder.mkdir(parents=True, exist_ok=True)
    files = [f"model-{index + 1:05}-of-{shards:05}.safetensors" for index in range(shards)]
    files = files if shards > 1 else ["model.safetensors"]
    places = {name: files[index % shards] for index, name in enumerate(weights)}
    for file in files:
        held = {name: values for name, values in weights.items() if places[name] == file}
        _write_safetensors(folder / file, held, dtype)

    texts = [*byte_tokens(), *(merge.replace(" ", "") for merge in MERGES["default"])]
    documents = {
        "config.json": {
            "model_type": "llama",
            "vocab_size": ROWS,
            "hidden_size": WIDTH,
            "intermediate_size": INNER,
            "num_hidden_layers": LAYERS,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "max_position_embeddings": 512,
            "rms_norm_eps": 1e-5,
            "rope_theta": 500.0,
            "tie_word_embeddings": "lm_head.weight" not in weights,
            **(config or {}),
        },
        "tokenizer.json": {
            "pre_tokenizer": BYTE_LEVEL,
            "added_tokens": [
                {"id": len(texts) + index, "content": text, "special": True}
                for index, text in enumerate(CONTROL_TOKENS)
            ],
            "model": {
                "type": "BPE",
                "vocab": {text: index for index, text in enumerate(texts)},
                "merges": MERGES["default"],
            },
            **(tokenizer or {}),
        },
        "tokenizer_config.json": {
            "bos_token": "<|bos|>",
            "eos_token": "<|im_end|>",
            "chat_template": CHATML,
        },
    }
    if shards > 1:
        documents["model.safetensors.index.json"] = {"weight_map": places}
    for name, content in documents.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def _write_safetensors(path: Path, weights: dict[str, np.ndarray], dtype: str) -> None:
    entries, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        if dtype == "BF16":
            stored = (values.view("<u4") >> 16).astype("<u2")
        else:
            stored = values.astype({"F16": "<f2", "F32": "<f4", "I8": "i1"}[dtype])
        offsets = [len(data), len(data) + stored.nbytes]
        entries[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": offsets}
        data += stored.tobytes()
    header = json.dumps(entries).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)
