"""JSON schemas and grammars: read, checked, and enforced token by token with llguidance."""
