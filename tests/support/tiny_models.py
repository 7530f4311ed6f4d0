"""Random-weight GGUF models of several architectures, small enough to make in every test."""

from collections.abc import Mapping
from pathlib import Path

import gguf
import numpy as np

from tests.support.ggml_graphs import quantized

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
# The hybrid rolls back by saved states alone; llama.cpp can snapshot the last kind by itself.
ARCHITECTURES = {
    "llama": "llama",
    "sliding-window": "gemma3",
    "recurrent": "mamba",
    "hybrid": "granitehybrid",
    "moe": "llama",
    "hybrid-snapshots": "lfm2",
}
SLIDING_WINDOW = 16

# Ids 0 to 255 are the bytes, then come the control tokens, then the merged ones.
CONTROL_TOKENS = ("<|bos|>", "<|im_start|>", "<|im_end|>", "<|extra|>")
BOS, IM_START, EOS, SECOND_END = range(256, 260)
MERGES = {"default": ("Ġ t", "h e", "i n", "Ġt he"), "other": ("Ġ a", "e r", "o n", "Ġa n")}
VOCAB_SIZE = 264

WIDTH, INNER, HEADS, KV_HEADS, LAYERS, EXPERTS = 64, 128, 2, 1, 2, 4
HEAD = WIDTH // HEADS
STATE, KERNEL, STEP_RANK = 16, 4, 4


def write_tiny_model(
    path: Path,
    architecture: str = "llama",
    *,
    seed: int = 0,
    extra_vocab: int = 0,
    trained_context: int = 2048,
    chat_template: str | None = CHATML,
    quant: str = "F32",
    add_bos: bool = False,
    tokenizer: str = "default",
    second_end: bool = False,
    favour: int | None = None,
    noise: float = 0.0,
    shards: int = 1,
    metadata: Mapping[str, str | int | list[int]] | None = None,
    without: tuple[str, ...] = (),
) -> Path:
    """Write a model and return its path (the first shard's, if split).

    Models of one `seed` share their weights whatever their `extra_vocab`, and `noise` (try 0.1)
    perturbs them, which makes a draft that is often right. Control and padding tokens get very
    low logits, except `favour`, which always wins. `second_end` makes SECOND_END end generation.
    `quant` is F32, F16, Q8_0, Q4_0, or NVFP4, which the native kernels lack.
    `without` drops the tensors whose names start so.
    """
    tensors = _tensors(architecture, _Weights(seed, noise), extra_vocab, favour)
    tensors = {name: values for name, values in tensors.items() if not name.startswith(without)}
    path.parent.mkdir(parents=True, exist_ok=True)
    per_shard = -(-len(tensors) // shards) if shards > 1 else 0
    writer = gguf.GGUFWriter(path, ARCHITECTURES[architecture], split_max_tensors=per_shard)
    writer.add_name(f"tiny-{architecture}")
    writer.add_file_type(gguf.LlamaFileType["ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"])
    writer.add_context_length(trained_context)
    _add_shape(writer, architecture)
    add_tokenizer(writer, tokenizer, extra_vocab, second_end)
    writer.add_add_bos_token(add_bos)
    if chat_template is not None:
        writer.add_chat_template(chat_template)
    for key, value in (metadata or {}).items():
        {str: writer.add_string, int: writer.add_uint32, list: writer.add_array}[type(value)](
            key, value
        )

    for name, values in tensors.items():
        is_matrix = values.ndim > 1 and values.shape[-1] % 32 == 0
        stays_f32 = not is_matrix or "norm" in name or "gate_inp" in name
        kind = gguf.GGMLQuantizationType["F32" if stays_f32 else quant]
        quantize = quantized if kind.name == "NVFP4" else gguf.quantize  # That cannot write it.
        writer.add_tensor(name, quantize(values.astype(np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]


def byte_tokens() -> list[str]:
    """GPT-2's spelling of each byte: itself if visible, else the next code point from 256."""
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in visible else next(spare)) for byte in range(256)]


def add_tokenizer(writer: gguf.GGUFWriter, kind: str, extra_vocab: int, second_end: bool) -> None:
    merged = [merge.replace(" ", "") for merge in MERGES[kind]]
    padding = [f"[PAD{VOCAB_SIZE + index}]" for index in range(extra_vocab)]
    types = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*byte_tokens(), *CONTROL_TOKENS, *merged, *padding])
    writer.add_token_types(
        [types.NORMAL] * 256
        + [types.CONTROL] * len(CONTROL_TOKENS)
        + [types.NORMAL] * len(merged)
        + [types.UNUSED] * extra_vocab
    )
    writer.add_token_merges(MERGES[kind])
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(EOS)
    if second_end:
        writer.add_eom_token_id(SECOND_END)


def _add_shape(writer: gguf.GGUFWriter, architecture: str) -> None:
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_feed_forward_length(0 if architecture == "recurrent" else INNER)
    writer.add_head_count(0 if architecture == "recurrent" else HEADS)
    if architecture.startswith("hybrid"):
        writer.add_head_count_kv([0, KV_HEADS])
    elif architecture != "recurrent":
        writer.add_head_count_kv(KV_HEADS)
    if architecture in ("recurrent", "hybrid"):
        writer.add_ssm_conv_kernel(KERNEL)
        writer.add_ssm_inner_size(INNER)
        writer.add_ssm_state_size(STATE)
        writer.add_ssm_time_step_rank(STEP_RANK)
    if architecture == "hybrid":
        writer.add_ssm_group_count(1)
    if architecture == "hybrid-snapshots":
        writer.add_shortconv_l_cache(KERNEL)
    if architecture == "sliding-window":
        writer.add_sliding_window(SLIDING_WINDOW)
        writer.add_sliding_window_pattern(2)
    if architecture == "moe":
        writer.add_expert_count(EXPERTS)
        writer.add_expert_used_count(2)


class _Weights:
    def __init__(self, seed: int, noise: float) -> None:
        self._values = np.random.default_rng([seed, 0])
        self._changes = np.random.default_rng([seed, 1])
        self._noise = noise

    def __call__(self, *shape: int, gain: float = 1.0) -> np.ndarray:
        """A matrix that keeps the scale of its input, times `gain`."""
        values = self._values.normal(size=shape) + self._noise * self._changes.normal(size=shape)
        return values * gain / np.sqrt(shape[-1])


def _tensors(
    architecture: str, random: _Weights, extra_vocab: int, favour: int | None
) -> dict[str, np.ndarray]:
    # Channel 0 is a constant that no layer writes to, so the head can read it as a bias.
    embedding = np.pad(random(VOCAB_SIZE, WIDTH, gain=8), ((0, extra_vocab), (0, 0)))
    embedding[:, 0] = 2
    if architecture == "sliding-window":
        embedding /= np.sqrt(WIDTH)  # Gemma multiplies by this
    head = np.pad(random(VOCAB_SIZE, WIDTH, gain=3), ((0, extra_vocab), (0, 0)))
    head[:, 0] = 0
    for token in (*range(BOS, SECOND_END + 1), *range(VOCAB_SIZE, len(head))):
        head[token] = 0
        head[token, 0] = -50
    if favour is not None:
        head[favour, 0] = 200

    last_norm = "token_embd_norm" if architecture == "hybrid-snapshots" else "output_norm"
    tensors = {
        "token_embd.weight": embedding,
        f"{last_norm}.weight": np.ones(WIDTH),
        "output.weight": head,
    }
    for index in range(LAYERS):
        for name, values in _layer(architecture, index, random).items():
            if name.startswith(("attn_output", "ffn_down", "ssm_out", "shortconv.out_proj")):
                values[..., 0, :] = 0
            suffix = "" if name in ("ssm_a", "ssm_d") or name.endswith(".bias") else ".weight"
            tensors[f"blk.{index}.{name}{suffix}"] = values
    return tensors


def _layer(architecture: str, index: int, random: _Weights) -> dict[str, np.ndarray]:
    layer = {"attn_norm": np.ones(WIDTH)}
    if architecture == "recurrent":
        return layer | _mamba(random)
    if architecture == "hybrid" and index == 0:
        layer |= _mamba2(random)
    elif architecture == "hybrid-snapshots" and index == 0:
        layer["shortconv.conv"] = random(WIDTH, KERNEL)
        layer["shortconv.in_proj"] = random(3 * WIDTH, WIDTH)
        layer["shortconv.out_proj"] = random(WIDTH, WIDTH)
    else:
        layer["attn_q"] = np.vstack(
            [random(HEAD, WIDTH, gain=3), random(HEAD, WIDTH)]
        )  # sharp, wide
        layer["attn_k"] = random(KV_HEADS * HEAD, WIDTH)
        layer["attn_v"] = random(KV_HEADS * HEAD, WIDTH)
        layer["attn_output"] = random(WIDTH, WIDTH)
        if architecture in ("sliding-window", "hybrid-snapshots"):
            layer |= {"attn_q_norm": np.full(HEAD, 2.0), "attn_k_norm": np.ones(HEAD)}
    if architecture == "sliding-window":
        layer |= {"post_attention_norm": np.ones(WIDTH), "post_ffw_norm": np.ones(WIDTH)}

    layer["ffn_norm"] = np.ones(WIDTH)
    experts, suffix = ((EXPERTS,), "_exps") if architecture == "moe" else ((), "")
    if experts:
        layer["ffn_gate_inp"] = random(EXPERTS, WIDTH)
    layer[f"ffn_gate{suffix}"] = random(*experts, INNER, WIDTH)
    layer[f"ffn_up{suffix}"] = random(*experts, INNER, WIDTH)
    layer[f"ffn_down{suffix}"] = random(*experts, WIDTH, INNER)
    return layer


def _mamba(random: _Weights) -> dict[str, np.ndarray]:
    return {
        "ssm_in": random(2 * INNER, WIDTH),
        "ssm_conv1d": random(INNER, KERNEL),
        "ssm_conv1d.bias": np.zeros(INNER),
        "ssm_x": random(STEP_RANK + 2 * STATE, INNER),
        "ssm_dt": random(INNER, STEP_RANK),
        "ssm_dt.bias": np.full(INNER, -2.0),
        "ssm_a": np.full((INNER, STATE), -0.3),
        "ssm_d": np.ones(INNER),
        "ssm_out": random(WIDTH, INNER, gain=2),
    }


def _mamba2(random: _Weights) -> dict[str, np.ndarray]:
    convolved = INNER + 2 * STATE
    return {
        "ssm_in": random(INNER + convolved + STEP_RANK, WIDTH),
        "ssm_conv1d": random(convolved, KERNEL),
        "ssm_conv1d.bias": np.zeros(convolved),
        "ssm_dt.bias": np.full(STEP_RANK, -2.0),
        "ssm_a": np.full((STEP_RANK, 1), -0.3),
        "ssm_d": np.ones((STEP_RANK, 1)),
        "ssm_norm": np.ones((1, INNER)),
        "ssm_out": random(WIDTH, INNER),
    }
