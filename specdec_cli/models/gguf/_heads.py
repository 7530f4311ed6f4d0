"""Whether a draft head fits a target, decided from their headers.

llama.cpp checks little of this, and aborts the process over the rest. The lists of architectures
are those of the pinned version.
"""

from collections.abc import Iterator
from typing import Any

from specdec_cli.models.gguf._header import Header


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Those with a `graph_mtp` in llama.cpp's src/models.
_RUN_MTP = _names(
    """bailingmoe3 cohere2moe deepseek2 deepseek32 deepseek4 glm-dsa glm4moe glm5-next hy_v3 mellum
    mimo2 nemotron_h_moe qwen35 qwen35moe qwen3next qwen4exp step35 xing4_0"""
)
_RUN_SEVERAL_MTP = _names("hy_v3 mimo2 step35")
# Those that set `t_layer_inp`; then those that also do for the output, and those with `t_h_nextn`.
_SHOW_LAYERS = _names(
    """bailingmoe3 clover_moe deepseek4 deepseek41 flint gemma4 gpt-oss granite granite_swa
    granitehybrid granitemoe graniteswitch hunyuan-dense hunyuan_vl k2-horizon lfm2 lfm2moe lfm3
    llama maion-coder mimo2 minicpm minimax-01 minimax-m2 minimax-m3 mistral-large4 muse-glimmer
    muse-spark nanbeige nemotron_h nemotron_h_moe qwen3 qwen35 qwen35moe qwen3moe qwen3next qwen3vl
    qwen4exp ricursive sensenova_u1 zaya1"""
)
_SHOW_OUTPUT = {
    "dflash": _names("deepseek4 mimo2 minimax-m3 mistral-large4 nemotron_h nemotron_h_moe"),
    "eagle3": (_RUN_MTP | {"gemma4", "gpt-oss", "nemotron_h"}) - {"deepseek4", "qwen4exp"},
}
_DFLASH_VARIANTS = {  # By a tensor or a key that only they have.
    "markov_w1.weight": "DSpark",
    "selector_hidden.weight": "DFlash2",
    "lilicorr.hidden_size": "LiliCorr",
    "dflash.hyper_connection.count": "DFlash with DeepSeek 4's layers",
    "dflash.attention.kv_lora_rank": "DFlash with latent attention",
}


def own_head(target: Header) -> bool:
    """Whether the file holds MTP layers that llama.cpp can run."""
    return why_no_own_head(target) is None


def why_no_own_head(target: Header) -> str | None:
    if f"blk.{_depth(target)}.nextn.eh_proj.weight" not in target.tensors:
        return "the file has no MTP layers (many GGUFs leave them out)"
    if target.architecture not in _RUN_MTP:
        return f"llama.cpp cannot run the MTP layers of a {target.architecture} model"
    if target.layers - _depth(target) > 1 and target.architecture not in _RUN_SEVERAL_MTP:
        return f"llama.cpp runs a {target.architecture} model's MTP only if it has a single layer"
    return None


def misfit(target: Header, head: Header) -> str | None:
    """Why a file that is only a head cannot draft for the target. Token texts are not compared."""
    check = {"eagle3": _eagle3, "dflash": _dflash, "gemma4-assistant": _assistant}
    return next(check.get(head.architecture, _mtp)(target, head), None)


def _mtp(target: Header, head: Header) -> Iterator[str]:
    if head.architecture != target.architecture:
        yield f"it is for a {head.architecture} model, and the target is {target.architecture}"
    if cause := why_no_own_head(head):
        yield cause
    yield from _same_width(target, _value(head, "embedding_length"))
    for key in ("embedding_length_out", "hyper_connection.count"):
        if _value(head, key) != _value(target, key):
            yield f"its {key} is {_value(head, key)}, and the target's is {_value(target, key)}"


def _assistant(target: Header, head: Header) -> Iterator[str]:
    if target.architecture != "gemma4":
        yield f"it is for a gemma4 model, and the target is {target.architecture}"
    yield from _same_width(target, _value(head, "embedding_length_out"))
    yield from _borrowed_vocabulary(target, head, output=False)
    # Its sliding layers read the cache of the target's last layer but one; the others, the last.
    shared = {_cache_shape(target, target.layers - back) for back in (1, 2)}
    ordered = [_slides(target, target.layers - back) for back in (2, 1)] == [True, False]
    if not ordered or any(_cache_shape(head, each) not in shared for each in range(head.layers)):
        yield "it reads the cache of the target's last two layers, and expects another shape there"


def _eagle3(target: Header, head: Header) -> Iterator[str]:
    yield from _same_width(target, _value(head, "target_hidden_size"))
    yield from _layers(target, head)
    if head.layers != 1 or len(_value(head, "target_layers")) != 3:
        yield "llama.cpp runs only EAGLE-3 heads of one layer that read three of the target's"
    yield from _borrowed_matrices(target, head)


def _dflash(target: Header, head: Header) -> Iterator[str]:
    for mark, variant in _DFLASH_VARIANTS.items():
        if head.tensors.get(mark) or head.metadata.get(mark):
            yield f"it is {variant}, and of that family specdec drives only plain DFlash"
    yield from _same_width(target, _value(head, "embedding_length"))
    yield from _layers(target, head)
    if head.metadata.get("tokenizer.ggml.mask_token_id") not in range(len(head.tokens)):
        yield "it names no mask token"
    block = _value(head, "block_size")
    if block is not None and not (isinstance(block, int) and block > 1):
        yield f"its block_size of {block} leaves no room for a guess"
    yield from _borrowed_matrices(target, head)


def _same_width(target: Header, expected: object) -> Iterator[str]:
    if expected != (width := _value(target, "embedding_length")):
        yield f"it reads hidden states {expected} wide, and the target's are {width} wide"


def _layers(target: Header, head: Header) -> Iterator[str]:
    if target.architecture not in _SHOW_LAYERS:
        yield f"llama.cpp does not hand out the hidden states of a {target.architecture} model"
    layers, depth = _value(head, "target_layers"), _depth(target)
    if not (isinstance(layers, tuple) and layers and all(type(each) is int for each in layers)):
        yield "it does not say which of the target's layers it reads"
    shown = range(depth + (target.architecture in _SHOW_OUTPUT[head.architecture]))
    for layer in layers:
        if layer not in shown:
            yield f"it reads layer {layer}, and the target's are 0 to {shown[-1]}"


def _borrowed_matrices(target: Header, head: Header) -> Iterator[str]:
    width = _value(head, "embedding_length")
    embedding, has_output = head.tensors.get("token_embd.weight"), "output.weight" in head.tensors
    if embedding and embedding < (width or 0) * len(head.tokens):
        yield "it has fewer embeddings than tokens"
    if "d2t" in head.tensors and not has_output:
        yield "it has a smaller vocabulary, but no output matrix for it"
    if not (embedding and has_output):
        if width != _value(target, "embedding_length"):
            yield f"it borrows the target's embeddings or output matrix, which are not {width} wide"
        yield from _borrowed_vocabulary(target, head, output=not has_output)


def _borrowed_vocabulary(target: Header, head: Header, *, output: bool) -> Iterator[str]:
    # llama.cpp cuts logits into rows by the head's vocabulary, whichever matrix made them.
    if len(head.tokens) > len(target.tokens) or (output and len(head.tokens) < len(target.tokens)):
        yield (
            f"it borrows the target's matrices, which have {len(target.tokens):,} tokens "
            f"and not {len(head.tokens):,}"
        )


def _cache_shape(file: Header, layer: int) -> tuple[object, ...]:
    suffix = "_swa" if _slides(file, layer) else ""
    lengths = (_value(file, f"attention.{kind}_length{suffix}") for kind in ("key", "value"))
    return (suffix, _of_layer(file, "attention.head_count_kv", layer), *lengths)


def _slides(file: Header, layer: int) -> bool:
    return bool(_of_layer(file, "attention.sliding_window_pattern", layer))


def _of_layer(file: Header, key: str, layer: int) -> object:
    value = _value(file, key)
    return dict(enumerate(value)).get(layer) if isinstance(value, tuple) else value


def _depth(file: Header) -> int:
    """The number of layers, without the MTP ones."""
    extra = _value(file, "nextn_predict_layers")
    return file.layers - (extra if isinstance(extra, int) else 0)


def _value(file: Header, key: str) -> Any:
    return file.metadata.get(f"{file.architecture}.{key}")
