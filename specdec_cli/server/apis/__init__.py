"""A file for each API: its pydantic request, and the writer of its replies."""
