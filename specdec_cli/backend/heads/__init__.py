"""Draft heads: small networks that guess from the target's hidden states. A file for each kind."""
