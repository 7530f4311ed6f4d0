"""One file per command: options in, a call, output out. Heavy imports are lazy."""
