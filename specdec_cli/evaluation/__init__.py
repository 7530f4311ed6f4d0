"""The commands that measure: `bench`, `verify` and `tune`."""
