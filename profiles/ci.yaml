version: 1
description: SmolLM2 360M with a 135M draft, small enough for a CI job
download_size: 1.0 GB
draft_size: 145 MB
# One source each, so that every runner measures the same weights.
target: HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0
draft: HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0
