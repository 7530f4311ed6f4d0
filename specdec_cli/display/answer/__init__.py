"""One answer: its live text, its summary, its JSON and its trace."""
