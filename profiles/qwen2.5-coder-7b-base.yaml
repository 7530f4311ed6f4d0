version: 1
description: Qwen2.5 Coder 7B base with a 0.5B draft, for raw completion
download_size: 8.6 GB
draft_size: 530 MB
target: ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF:Q8_0
draft: ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF:Q8_0
raw: true
