"""Tiny models that give one fixed answer, with model-written templates in two families' forms."""

import gguf
import numpy as np

from tests.support.tiny_models import byte_tokens

WIDTH = 32
QWEN = (
    "{% if tools %}<|im_start|>system\n<tools>{{ tools | tojson }}</tools>\n"
    'Call one as <tool_call>{"name": ..., "arguments": ...}</tool_call><|im_end|>\n{% endif %}'
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<tool_call>\n{{ c.function | tojson }}\n</tool_call>"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
THINKING_QWEN = QWEN + (
    "{% if add_generation_prompt %}<think>\n"
    "{% if enable_thinking is false %}\n</think>\n\n{% endif %}{% endif %}"
)
LLAMA_3 = (
    "{% if tools %}<|start_header_id|>system<|end_header_id|>\n\n{{ tools | tojson }}\n"
    'Call one as {"name": ..., "parameters": ...}<|eot_id|>{% endif %}'
    "{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content }}"
    "{% for c in m.tool_calls or [] %}"
    '{"name": "{{ c.function.name }}", "parameters": {{ c.function.arguments | tojson }}}'
    "{% endfor %}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
THINKS_AND_CALLS = [
    *("Two", " tow", "ns.", "\n</think>", "\n\n", "Looking", " now.\n<tool"),
    '_call>\n{"name": "weather", "arguments": {"ci',
    'ty": "Os',
    'lo"}}\n</tool_call>',
    '\n<tool_call>\n{"name": "weather", "arguments": {"city": "Köln"}}\n</tool_call>',
]


def write_fixed_answer(path, template, pieces, more_controls=()):
    """Each piece is a token that calls for the next. Any other token calls for the first."""
    is_llama = template == LLAMA_3
    controls = ["<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]
    controls = controls if is_llama else ["<|im_end|>", "<|im_start|>"]
    controls += more_controls
    alphabet = byte_tokens()
    spelled = ["".join(alphabet[byte] for byte in piece.encode()) for piece in pieces]
    tokens = [*alphabet, *controls, "he", *spelled]
    kinds = [gguf.TokenType.CONTROL if t in controls else gguf.TokenType.NORMAL for t in tokens]
    end, first = len(alphabet), len(tokens) - len(pieces)

    embedding, head = np.zeros((2, len(tokens), WIDTH), np.float32)
    embedding[:first, 0] = 1
    for step, token in enumerate([*range(first, len(tokens)), end]):
        head[token, step] = 10
        if token != end:
            embedding[token, step + 1] = 1

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(["h e"])
    writer.add_bos_token_id(end + 1)
    writer.add_eos_token_id(end)
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", head)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
