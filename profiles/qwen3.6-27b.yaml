version: 1
description: Qwen3.6 27B with its own MTP head (not run)
download_size: 17 GB
target: unsloth/Qwen3.6-27B-MTP-GGUF:Q4_K_M
draft: mtp
