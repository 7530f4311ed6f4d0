version: 1
description: Qwen3 8B with a 0.6B draft
download_size: 5.7 GB
draft_size: 640 MB
target: Qwen/Qwen3-8B-GGUF:Q4_K_M
draft: Qwen/Qwen3-0.6B-GGUF:Q8_0
