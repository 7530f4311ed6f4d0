"""ModelFiles: what was found. Models: what is loaded. Engine: what has been read."""
