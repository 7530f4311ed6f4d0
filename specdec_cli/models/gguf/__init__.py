"""Reads what GGUF files say about themselves, without loading them."""
