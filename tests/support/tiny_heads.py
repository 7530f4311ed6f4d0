"""Targets that count, and draft heads whose weights are constructed to be right about them.

A token is two digits, 16a + b. The next token advances both, each on a cycle of its own. A head
takes `a` from the token and `b` from the target's hidden state, so it needs both to be the right
ones. `noise` (try 0.5) wakes up the layers, which are otherwise silent: then every position and
every layer has a say in the guesses.
"""

from dataclasses import dataclass

import gguf
import numpy as np

from tests.support.tiny_models import CHATML, SECOND_END, VOCAB_SIZE, add_tokenizer

WIDTH, INNER, HEAD, LAYERS = 64, 128, 32, 4
MASK, BLOCK = SECOND_END, 8
_LOOKS_BACK = 16  # How far back DFlash's masks read.
_NEXT_A = [(a + 1) % 16 for a in range(16)]
_NEXT_B = [*((b + 1) % 15 for b in range(15)), 15]

# Channels 0 to 15 are `a`, 16 to 31 are `b`, and 32 marks the other tokens.
_EMBEDDING = np.zeros((VOCAB_SIZE, WIDTH))
_EMBEDDING[range(256), np.arange(256) // 16] = _EMBEDDING[range(256), 16 + np.arange(256) % 16] = 1
_EMBEDDING[256:, 32] = 1
_STEP = np.zeros((WIDTH, WIDTH))
_STEP[[*_NEXT_A, *(16 + b for b in _NEXT_B)], range(32)] = 1
_OUTPUT = _EMBEDDING @ _STEP
_KEEP_A = np.diag(np.arange(WIDTH) < 16).astype(float)
# From a token, and the hidden state before it, to the token's own hidden state.
_JOIN = np.hstack([_KEEP_A, _STEP - _KEEP_A @ _STEP])


def counting(length, first=0):
    """What the targets write."""
    tokens = [first]
    while len(tokens) < length:
        tokens.append(16 * _NEXT_A[tokens[-1] // 16] + _NEXT_B[tokens[-1] % 16])
    return tokens


@dataclass
class Gguf:
    """A file to be written. A test may change it first."""

    architecture: str
    keys: dict
    tensors: dict
    mask: int | None = None

    def write(self, path, quant="F32", extra_vocab=0, tokenizer="default"):
        writer = gguf.GGUFWriter(path, self.architecture)
        add_tokenizer(writer, tokenizer, extra_vocab, second_end=False)
        writer.add_chat_template(CHATML)
        if self.mask is not None:
            writer.add_mask_token_id(self.mask)
        adders = {int: writer.add_uint32, float: writer.add_float32, bool: writer.add_bool}
        for key, value in self.keys.items():
            name = key if key.startswith("lilicorr") else f"{self.architecture}.{key}"
            adders.get(type(value), writer.add_array)(name, value)
        for name, values in self.tensors.items():
            if name == "d2t":
                writer.add_tensor(name, values)
                continue
            is_matrix = values.ndim > 1 and values.shape[-1] % 32 == 0
            kind = gguf.GGMLQuantizationType[quant if is_matrix else "F32"]
            full = name if name.endswith(("ssm_a", ".bias")) else f"{name}.weight"
            writer.add_tensor(full, gguf.quantize(values.astype(np.float32), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def llama(noise=0.0):
    random = _Random(noise)
    layers = [random.attention() | random.feed_forward() for _ in range(LAYERS)]
    return Gguf("llama", _keys(LAYERS), _ends() | _blocks(layers))


def qwen35(noise=0.0, *, trunk=True, head=True, state=32, state_heads=2, layers=LAYERS):
    """Three layers of four are gated delta nets. The MTP head is one more block."""
    random, inner = _Random(noise), state * state_heads

    def attention():
        return random.attention(norms=True) | {"attn_q": random(4 * HEAD, WIDTH)}

    def delta_net():
        return {
            "attn_norm": np.ones(WIDTH),
            "attn_qkv": random(2 * state + inner, WIDTH),
            "attn_gate": random(inner, WIDTH),
            "ssm_conv1d": random(2 * state + inner, 4),
            "ssm_alpha": random(state_heads, WIDTH),
            "ssm_beta": random(state_heads, WIDTH),
            "ssm_dt.bias": np.full(state_heads, -2.0),
            "ssm_a": np.full(state_heads, -0.3),
            "ssm_norm": np.ones(state),
            "ssm_out": random.output(WIDTH, inner),
        }

    mixers = [attention() if index % 4 == 3 else delta_net() for index in range(layers)]
    joining = {"nextn.eh_proj": _JOIN / 6, **_ones(WIDTH, "nextn.enorm", "nextn.hnorm")}
    blocks = [
        mixer | random.feed_forward(norm="post_attention_norm")
        for mixer in (*mixers, attention() | joining)
    ]
    kept = [
        block if (trunk if index < layers else head) else {} for index, block in enumerate(blocks)
    ]
    keys = _keys(layers + head) | {
        "nextn_predict_layers": int(head),
        "rope.dimension_sections": [8, 4, 4, 0],
        "full_attention_interval": 4,
        "ssm.conv_kernel": 4,
        "ssm.state_size": state,
        "ssm.group_count": 1,
        "ssm.time_step_rank": state_heads,
        "ssm.inner_size": inner,
    }
    return Gguf("qwen35", keys, _ends() | _blocks(kept))


def gemma4(noise=0.0):
    random = _Random(noise)
    layers = [
        random.attention(norms=True) | random.feed_forward() | random.gemma_norms(WIDTH)
        for _ in range(LAYERS)
    ]
    ends = _ends() | {"token_embd": _EMBEDDING / 8, "rope_freqs": np.ones(HEAD // 2)}
    keys = _gemma_keys(LAYERS) | {"embedding_length_per_layer_input": 0}
    return Gguf("gemma4", keys, ends | _blocks(layers))


def gemma4_assistant(noise=0.0):
    random, width = _Random(noise, seed=1), 32
    layers = [
        {
            "attn_q": random(2 * HEAD, width),
            "attn_output": random(width, 2 * HEAD),
            "attn_q_norm": np.full(HEAD, 0.5),
            "attn_norm": np.ones(width),
            "layer_output_scale": np.ones(1),
            **random.feed_forward(width),
            **random.gemma_norms(width),
        }
        for _ in range(2)
    ]
    tensors = {
        "token_embd": _OUTPUT[:, :width],
        "output_norm": np.ones(width),
        "nextn.pre_projection": _JOIN[:width] * np.repeat([1, 1 / 6], WIDTH),
        "nextn.post_projection": 1.4 * np.eye(WIDTH, width),
        "rope_freqs": np.ones(HEAD // 2),
    }
    widths = {"embedding_length": width, "embedding_length_out": WIDTH, "nextn_predict_layers": 2}
    return Gguf("gemma4-assistant", _gemma_keys(2) | widths, tensors | _blocks(layers))


def eagle3(noise=0.0, layers=(1, 2, 3)):
    """Its first attention head looks at its own position, and does what MTP's projection does."""
    random = _Random(noise, seed=1)
    constant = np.outer(np.ones(HEAD), np.arange(2 * WIDTH) < WIDTH)
    block = random.feed_forward() | {
        **_ones(WIDTH, "attn_norm", "attn_norm_2"),
        "attn_q": np.vstack([0.5 * constant, 0.1 * random(HEAD, 2 * WIDTH)]),
        "attn_k": constant,
        "attn_v": _JOIN[:HEAD],
        "attn_output": np.hstack([20 * np.eye(WIDTH, HEAD), 200 * random.output(WIDTH, HEAD)]),
    }
    keys = {"target_layers": [*layers], "target_hidden_size": WIDTH, "norm_before_residual": True}
    tensors = {"fc": _blend(len(layers)), "output_norm": np.ones(WIDTH)}
    return Gguf("eagle3", _keys(1) | keys, tensors | _blocks([block]))


def dflash(noise=0.0, layers=(1, 3)):
    """A mask's first attention head reads the hidden state 16 places back, and counts on."""
    random = _Random(noise, seed=1)
    angles = -_LOOKS_BACK * 1e4 ** (-np.arange(HEAD // 2) / (HEAD // 2))
    turned_back = np.concatenate([np.cos(angles), np.sin(angles)])
    block = (
        random.attention(norms=True)
        | random.feed_forward()
        | {
            "attn_q": np.vstack([np.outer(turned_back, np.ones(WIDTH)), random(HEAD, WIDTH)]),
            "attn_k": np.outer(np.arange(HEAD) < HEAD // 2, np.arange(WIDTH) < 33),
            "attn_q_norm": np.full(HEAD, 60.0),
            "attn_v": np.linalg.matrix_power(_STEP, _LOOKS_BACK - 1)[:HEAD],
            "attn_output": np.hstack([np.eye(WIDTH, HEAD), 5 * random.output(WIDTH, HEAD)]),
        }
    )
    blocks = [block, random.attention(norms=True) | random.feed_forward()]
    tensors = {"fc": _blend(len(layers)), **_ones(WIDTH, "enc.output_norm", "output_norm")}
    keys = _keys(2) | {"target_layers": [*layers], "block_size": BLOCK}
    return Gguf("dflash", keys, tensors | _blocks(blocks), mask=MASK)


KINDS = {  # A target and its head; None for the head inside it.
    "mtp": (qwen35, None),
    "mtp-file": (lambda noise: qwen35(noise, head=False), lambda noise: qwen35(noise, trunk=False)),
    "assistant": (gemma4, gemma4_assistant),
    "eagle3": (llama, eagle3),
    "dflash": (llama, dflash),
}


def write_pair(folder, kind, noise=0.0, quant="F32"):
    """The values of --target and --draft."""
    target, head = KINDS[kind]
    return (
        target(noise).write(folder / "target.gguf", quant),
        head(noise).write(folder / "head.gguf", quant) if head else "mtp",
    )


class _Random:
    def __init__(self, noise, seed=0):
        self._dice, self._gain = np.random.default_rng(seed), 0.1 * noise

    def __call__(self, *shape):
        return self._dice.normal(size=shape) / np.sqrt(shape[-1])

    def output(self, *shape):
        return self._gain * self(*shape)

    def attention(self, norms=False):
        return {
            "attn_norm": np.ones(WIDTH),
            "attn_q": 2 * self(2 * HEAD, WIDTH),
            "attn_k": self(HEAD, WIDTH),
            "attn_v": self(HEAD, WIDTH),
            "attn_output": self.output(WIDTH, 2 * HEAD),
        } | (_ones(HEAD, "attn_q_norm", "attn_k_norm") if norms else {})

    def feed_forward(self, width=WIDTH, norm="ffn_norm"):
        return {
            norm: np.ones(width),
            "ffn_gate": self(INNER, width),
            "ffn_up": self(INNER, width),
            "ffn_down": self.output(width, INNER),
        }

    def gemma_norms(self, width):
        return dict.fromkeys(("post_attention_norm", "post_ffw_norm"), np.full(width, self._gain))


def _keys(layers):
    return {
        "context_length": 2048,
        "embedding_length": WIDTH,
        "block_count": layers,
        "feed_forward_length": INNER,
        "attention.head_count": 2,
        "attention.head_count_kv": 1,
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }


def _gemma_keys(layers):
    return _keys(layers) | {
        "attention.sliding_window": 16,
        "attention.sliding_window_pattern": [index % 2 == 0 for index in range(layers)],
        "attention.key_length_swa": HEAD,
        "attention.value_length_swa": HEAD,
    }


def _ends():
    return {"token_embd": _EMBEDDING, "output_norm": np.ones(WIDTH), "output": _OUTPUT}


def _blend(count):
    """Each of the target's layers has another weight, so that their order matters."""
    return np.hstack([np.eye(WIDTH) / 3**index for index in range(count)])


def _ones(width, *names):
    return dict.fromkeys(names, np.ones(width))


def _blocks(layers):
    return {
        f"blk.{index}.{name}": values
        for index, layer in enumerate(layers)
        for name, values in layer.items()
    }
