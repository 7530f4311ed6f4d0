"""Fixtures for the real SmolLM2 weights."""
