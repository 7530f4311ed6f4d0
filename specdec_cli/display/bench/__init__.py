"""A benchmark's report on a terminal and in files."""
