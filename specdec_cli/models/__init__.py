"""Model references, downloads, conversion, pairing and profiles."""
