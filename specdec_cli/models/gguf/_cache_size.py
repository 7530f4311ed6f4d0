"""How large a model's KV cache is for each token, estimated from its metadata."""

from collections.abc import Mapping
from typing import Any

_MOST_LAYERS = 4096
_F16_BYTES = 2


def kv_bytes_per_token(metadata: Mapping[str, Any], architecture: str, *, head_only: bool) -> int:
    """The KV cache of one token. Sliding-window layers keep every token, so they count in full."""

    def count(key: str, default: int = 0, layer: int | None = None) -> int:
        """Some counts may be given once, or for each layer."""
        value = metadata.get(f"{architecture}.{key}")
        if isinstance(value, tuple) and layer is not None:
            value = value[layer] if layer < len(value) else None
        return value if isinstance(value, int) and value >= 0 else default

    def slides(layer: int) -> bool:
        key = "attention.sliding_window_pattern"
        if period := count(key):
            return (layer + 1) % period != 0
        return bool(count(key, layer=layer))

    def values_cached(layer: int) -> int:
        heads = count("attention.head_count", layer=layer)
        head_size = count("embedding_length") // max(1, heads)
        sizes = {part: count(f"attention.{part}_length", head_size) for part in ("key", "value")}
        if slides(layer):
            sizes = {part: count(f"attention.{part}_length_swa", sizes[part]) for part in sizes}
        if count("attention.key_length_mla"):
            sizes["value"] = 0  # Latent attention reads its values out of the cached keys.
        return count("attention.head_count_kv", heads, layer) * sum(sizes.values())

    if architecture == "gemma4-assistant":
        return 0  # It reads its target's cache.
    layers = min(count("block_count"), _MOST_LAYERS)
    first_of_head = layers - count("nextn_predict_layers")
    interval = max(1, count("full_attention_interval"))
    return _F16_BYTES * sum(
        values_cached(layer)
        for layer in range(layers - count("attention.shared_kv_layers"))
        if layer >= first_of_head or (not head_only and (layer + 1) % interval == 0)
    )
