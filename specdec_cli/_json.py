"""What all of specdec's JSON has in common, read or written."""

SCHEMA = 1


def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """An `object_pairs_hook`. Left alone, the parser would silently keep the last value."""
    unique: dict[str, object] = {}
    for key, value in pairs:
        if key in unique:
            raise ValueError(f"the key {key!r:.40} is there twice. Keep only one.")
        unique[key] = value
    return unique
