"""From what a user calls a model to a GGUF file on this machine."""
