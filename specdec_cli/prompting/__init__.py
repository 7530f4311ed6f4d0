"""From what the user typed to prompt tokens."""
