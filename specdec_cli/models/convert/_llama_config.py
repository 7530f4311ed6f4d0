"""The config.json of a llama checkpoint: what can be converted, and which tensors it implies."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from specdec_cli._errors import BadInput
from specdec_cli.models.convert._safetensors import read_json

USE_A_GGUF = "Use a ready-made GGUF, or convert it with llama.cpp's convert_hf_to_gguf.py."


class Rope(BaseModel):
    rope_type: Literal["default", "linear", "llama3"] = "default"
    rope_theta: PositiveFloat = 10000.0
    partial_rotary_factor: Literal[1] = 1
    factor: PositiveFloat = 1.0
    low_freq_factor: PositiveFloat = 1.0
    high_freq_factor: PositiveFloat = 4.0
    original_max_position_embeddings: PositiveInt = 8192


class LlamaConfig(BaseModel):
    """A `Literal` field is a setting whose other values conversion does not implement."""

    model_type: Literal["llama"]
    quantization_config: None = None
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    rope_interleaved: Literal[False] = False

    vocab_size: Annotated[int, Field(gt=0, le=2**22)]
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    max_position_embeddings: PositiveInt = 2048
    rms_norm_eps: PositiveFloat = 1e-6
    tie_word_embeddings: bool = False
    rope: Rope

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    def tensors(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """For each GGUF tensor, its name in the checkpoint and its shape."""
        width, inner = self.hidden_size, self.intermediate_size
        queries, keys = self.num_attention_heads * self.head_size, self.kv_heads * self.head_size
        layer: dict[str, tuple[str, tuple[int, ...]]] = {
            "attn_norm": ("input_layernorm", (width,)),
            "attn_q": ("self_attn.q_proj", (queries, width)),
            "attn_k": ("self_attn.k_proj", (keys, width)),
            "attn_v": ("self_attn.v_proj", (keys, width)),
            "attn_output": ("self_attn.o_proj", (width, queries)),
            "ffn_norm": ("post_attention_layernorm", (width,)),
            "ffn_gate": ("mlp.gate_proj", (inner, width)),
            "ffn_up": ("mlp.up_proj", (inner, width)),
            "ffn_down": ("mlp.down_proj", (width, inner)),
        }
        found: dict[str, tuple[str, tuple[int, ...]]] = {
            "token_embd.weight": ("model.embed_tokens.weight", (self.vocab_size, width))
        }
        for index in range(self.num_hidden_layers):
            for ours, (theirs, shape) in layer.items():
                found[f"blk.{index}.{ours}.weight"] = f"model.layers.{index}.{theirs}.weight", shape
        found["output_norm.weight"] = "model.norm.weight", (width,)
        if not self.tie_word_embeddings:
            found["output.weight"] = "lm_head.weight", (self.vocab_size, width)
        return found

    def rope_divisors(self) -> NDArray[np.float32] | None:
        """What Llama 3 scaling divides each rotary frequency by; None for other kinds."""
        rope = self.rope
        if rope.rope_type != "llama3":
            return None
        frequencies = rope.rope_theta ** (-np.arange(0, self.head_size, 2) / self.head_size)
        turns = rope.original_max_position_embeddings * frequencies / (2 * math.pi)
        kept = np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [0, 1])
        return np.asarray(1 / (kept + (1 - kept) / rope.factor), dtype="<f4")


def read_config(folder: Path, label: str) -> LlamaConfig:
    content = read_json(folder / "config.json")
    if content.get("model_type") != "llama":
        raise BadInput(
            f"{label} is a {content.get('model_type')!r} model, and only the llama architecture "
            f"is converted here. {USE_A_GGUF}"
        )
    try:
        return LlamaConfig.model_validate({**content, "rope": _rope_settings(content)})
    except ValidationError as error:
        problem = error.errors()[0]
        key = problem["loc"][-1]
        fault = f"no {key}" if problem["type"] == "missing" else f"{key} = {problem['input']!r}"
        raise BadInput(
            f"Cannot convert {label}: its config.json has {fault}. {USE_A_GGUF}"
        ) from None


def _rope_settings(content: dict[str, Any]) -> object:
    """Transformers has kept these under three spellings."""
    nested = content.get("rope_parameters") or content.get("rope_scaling") or {}
    if not isinstance(nested, dict):
        return nested
    outer = {key: content[key] for key in ("rope_theta", "partial_rotary_factor") if key in content}
    kind = nested.get("type", "default") if set(nested) - {"rope_theta"} else "default"
    return {**outer, "rope_type": kind, **nested}
