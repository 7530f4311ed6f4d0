"""Turns safetensors checkpoints into GGUF files."""
