version: 1
description: gpt-oss 20B with an EAGLE-3 head (not run)
download_size: 13 GB
target: ggml-org/gpt-oss-20b-GGUF:MXFP4
draft: ggml-org/gpt-oss-20b-GGUF/eagle3-gpt-oss-20b-Q8_0.gguf
