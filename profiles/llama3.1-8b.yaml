version: 1
description: Llama 3.1 8B with a Llama 3.2 1B draft
download_size: 5.7 GB
draft_size: 810 MB
target: bartowski/Meta-Llama-3.1-8B-Instruct-GGUF:Q4_K_M
draft: bartowski/Llama-3.2-1B-Instruct-GGUF:Q4_K_M
