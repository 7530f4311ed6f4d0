"""ModelFiles: what was found. Models: what is loaded. Session: what has been read."""
