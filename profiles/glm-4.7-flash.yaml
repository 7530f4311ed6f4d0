version: 1
description: GLM-4.7-Flash with lookup (not run)
download_size: 18 GB
target: ggml-org/GLM-4.7-Flash-GGUF:Q4_K
