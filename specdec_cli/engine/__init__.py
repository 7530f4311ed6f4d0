"""The engine and its scheduler. `Generation` and `Batch` are how commands use them."""
