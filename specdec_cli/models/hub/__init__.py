"""Finds and downloads models on the Hugging Face hub."""
