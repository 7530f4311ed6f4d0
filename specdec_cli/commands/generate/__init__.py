"""`specdec generate`, for one prompt or a set."""
