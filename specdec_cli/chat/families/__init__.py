"""How each family of models writes thoughts and tool calls: a file for each, and one table."""
