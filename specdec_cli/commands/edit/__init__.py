"""`specdec edit`."""
