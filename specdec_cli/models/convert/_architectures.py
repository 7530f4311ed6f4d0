"""The architectures that can be converted, as their differences from Llama."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Architecture:
    gguf_name: str
    # What Transformers assumes where config.json is silent, if that is not Llama's value.
    defaults: Mapping[str, object] = field(default_factory=dict)
    # A layer's tensors beyond Llama's: the GGUF name, the checkpoint's, and the Config property
    # that gives its length. As in ("attn_q_norm.weight", "self_attn.q_norm.weight", "head_size").
    extra_vectors: tuple[tuple[str, str, str], ...] = ()
    # Whether llama.cpp's RoPE pairs neighbouring rows, so that Q and K must be reordered.
    interleaves_rope: bool = True
    # llama.cpp leaves RoPE out of every Nth layer, whatever the file says.
    no_rope_interval: int | None = None
    # Whether llama.cpp's converter writes the head size even if config.json has no head_dim.
    states_head_size: bool = False


# By the model_type of config.json. Check a new row with .ci/check_conversion.py.
ARCHITECTURES = {
    "llama": Architecture("llama", states_head_size=True),
    "smollm3": Architecture(
        "smollm3",
        defaults={
            "tie_word_embeddings": True,
            "num_key_value_heads": 4,
            "max_position_embeddings": 32768,
            "rope_theta": 2e6,
            "no_rope_layer_interval": 4,
        },
        no_rope_interval=4,
    ),
}
