"""What a description of a tool call is made of, and how a call is read and written by it."""
