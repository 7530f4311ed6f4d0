version: 1
description: Gemma 4 12B with its assistant head (not run)
download_size: 7.5 GB
target: ggml-org/gemma-4-12B-it-GGUF:Q4_0
draft: ggml-org/gemma-4-12B-it-GGUF/mtp-gemma-4-12B-it-Q8_0.gguf
