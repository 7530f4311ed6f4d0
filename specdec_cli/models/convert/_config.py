"""The config.json of a checkpoint: whether it can be converted, and which tensors it implies."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from specdec_cli.models.convert._architectures import ARCHITECTURES, Architecture
from specdec_cli.models.convert._refusal import Unconvertible
from specdec_cli.models.convert._safetensors import read_json


class Rope(BaseModel):
    rope_type: Literal["default", "linear", "llama3"] = "default"
    rope_theta: PositiveFloat = 10000.0
    partial_rotary_factor: Literal[1] = 1
    factor: PositiveFloat = 1.0
    low_freq_factor: PositiveFloat = 1.0
    high_freq_factor: PositiveFloat = 4.0
    original_max_position_embeddings: PositiveInt = 8192


class Config(BaseModel):
    """A `Literal` field is a setting whose other values conversion does not implement."""

    model_type: str
    quantization_config: None = None
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    rope_interleaved: Literal[False] = False
    use_sliding_window: Literal[False] = False

    vocab_size: Annotated[int, Field(gt=0, le=2**22)]
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: Annotated[int, Field(gt=0, le=2**12)]
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    max_position_embeddings: PositiveInt = 2048
    rms_norm_eps: PositiveFloat = 1e-6
    tie_word_embeddings: bool = False
    rope: Rope
    no_rope_layers: list[bool] | None = None  # Despite its name, true means that a layer has RoPE.
    no_rope_layer_interval: PositiveInt | None = None

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.model_type]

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
            for ours, theirs, length in self.architecture.extra_vectors:
                shape = (getattr(self, length),)
                found[f"blk.{index}.{ours}"] = f"model.layers.{index}.{theirs}", shape
        found["output_norm.weight"] = "model.norm.weight", (width,)
        if not self.tie_word_embeddings:
            found["output.weight"] = "lm_head.weight", (self.vocab_size, width)
        return found

    def rope_pattern(self, interval: int | None) -> list[bool]:
        """Whether each layer has RoPE, if every `interval`th goes without."""
        layers = range(1, self.num_hidden_layers + 1)
        return [interval is None or layer % interval != 0 for layer in layers]

    def rope_divisors(self) -> NDArray[np.float32] | None:
        """What Llama 3 scaling divides each rotary frequency by; None for other kinds."""
        rope = self.rope
        if rope.rope_type != "llama3":
            return None
        frequencies = rope.rope_theta ** (-np.arange(0, self.head_size, 2) / self.head_size)
        turns = rope.original_max_position_embeddings * frequencies / (2 * math.pi)
        kept = np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [0, 1])
        return np.asarray(1 / (kept + (1 - kept) / rope.factor), dtype="<f4")


def read_config(folder: Path, label: str) -> Config:
    content = read_json(folder / "config.json")
    kind = content.get("model_type")
    if not isinstance(kind, str) or kind not in ARCHITECTURES:
        raise Unconvertible(
            f"{label} is a {kind!r} model, and specdec converts only {', '.join(ARCHITECTURES)}"
        )
    content = {**ARCHITECTURES[kind].defaults, **content}
    try:
        config = Config.model_validate({**content, "rope": _rope_settings(content)})
    except ValidationError as error:
        problem = error.errors()[0]
        key = problem["loc"][-1]
        fault = f"no {key}" if problem["type"] == "missing" else f"{key} = {problem['input']!r}"
        raise Unconvertible(f"Cannot convert {label}: its config.json has {fault}") from None
    if interval := config.architecture.no_rope_interval:
        stated = config.no_rope_layers or config.rope_pattern(config.no_rope_layer_interval)
        if stated[: config.num_hidden_layers] != config.rope_pattern(interval):
            raise Unconvertible(
                f"Cannot convert {label}: llama.cpp leaves RoPE out of one layer in {interval}, "
                "and its config.json asks for another pattern"
            )
    return config


def _rope_settings(content: dict[str, Any]) -> object:
    """Return the RoPE settings, which Transformers has spelled in three ways."""
    nested = content.get("rope_parameters") or content.get("rope_scaling") or {}
    if not isinstance(nested, dict):
        return nested
    outer = {key: content[key] for key in ("rope_theta", "partial_rotary_factor") if key in content}
    kind = nested.get("type", "default") if set(nested) - {"rope_theta"} else "default"
    return {**outer, "rope_type": kind, **nested}
