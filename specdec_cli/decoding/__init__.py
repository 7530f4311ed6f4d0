"""The loop, sampling, acceptance rules, stop conditions and round records."""
