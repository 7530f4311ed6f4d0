"""The search behind `tune`, and the comparisons behind `verify`."""
