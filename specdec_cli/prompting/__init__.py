"""From messages to prompt tokens, and from an answer to content, reasoning and tool calls."""
