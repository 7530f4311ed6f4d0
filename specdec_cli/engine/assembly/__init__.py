"""From a request to its prompt, its masks, its drafter and its sequence."""
