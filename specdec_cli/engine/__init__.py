"""Puts settings, model files, the backend and the loop together."""
