"""A draft model with another tokenizer than the target's. The two meet in bytes."""
