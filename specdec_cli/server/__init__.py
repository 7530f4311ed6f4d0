"""OpenAI's HTTP API: a body in, a Request to the one Engine, events out."""
