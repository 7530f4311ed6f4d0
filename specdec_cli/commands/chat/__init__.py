"""`specdec chat`."""
