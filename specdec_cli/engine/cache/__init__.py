"""Where KV caches live: in a context's slots, in memory beside them, and on disk."""
