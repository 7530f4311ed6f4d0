"""From settings to loaded models: their files, the automatic draft, and their placement."""
