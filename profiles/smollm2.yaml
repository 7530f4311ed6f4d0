version: 1
description: SmolLM2 1.7B with a 135M draft, for any laptop
# Falling back to the publisher's safetensors downloads 3.7 GB instead.
download_size: 2.0 GB
draft_size: 145 MB
target:
  - bartowski/SmolLM2-1.7B-Instruct-GGUF:Q8_0
  - HuggingFaceTB/SmolLM2-1.7B-Instruct:Q8_0
draft:
  - bartowski/SmolLM2-135M-Instruct-GGUF:Q8_0
  - HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
