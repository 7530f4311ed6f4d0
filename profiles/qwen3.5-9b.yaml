version: 1
description: Qwen3.5 9B with its own MTP head (not run)
download_size: 5.9 GB
target: unsloth/Qwen3.5-9B-MTP-GGUF:Q4_K_M
draft: mtp
