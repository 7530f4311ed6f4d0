"""Which devices there are, and how much of a model fits on each."""
