version: 1
description: DeepSeek-R1-Distill-Qwen 14B with a 1.5B draft (not run)
download_size: 11 GB
draft_size: 1.9 GB
target: bartowski/DeepSeek-R1-Distill-Qwen-14B-GGUF:Q4_K_M
draft: bartowski/DeepSeek-R1-Distill-Qwen-1.5B-GGUF:Q8_0
