"""Prompt sets and conversations, read from files and pipes."""
