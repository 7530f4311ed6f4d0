version: 1
description: Qwen2.5 Coder 32B with a 0.5B draft
download_size: 20 GB
draft_size: 530 MB
target: bartowski/Qwen2.5-Coder-32B-Instruct-GGUF:Q4_K_M
draft: bartowski/Qwen2.5-Coder-0.5B-Instruct-GGUF:Q8_0
