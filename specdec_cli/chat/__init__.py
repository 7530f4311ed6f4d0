"""From messages to a prompt, and from an answer to its content, thoughts and tool calls."""
