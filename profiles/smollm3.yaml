version: 1
description: SmolLM3 3B, which thinks and calls tools, with a SmolLM2 135M draft
# Falling back to the publisher's safetensors downloads 6.4 GB instead.
download_size: 2.1 GB
draft_size: 145 MB
target:
  - ggml-org/SmolLM3-3B-GGUF:Q4_K_M
  - HuggingFaceTB/SmolLM3-3B:Q4_K_M
draft:
  - bartowski/SmolLM2-135M-Instruct-GGUF:Q8_0
  - HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
