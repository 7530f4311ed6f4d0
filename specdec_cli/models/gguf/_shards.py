"""The names of a split GGUF: model-00001-of-00003.gguf and its siblings."""

import re

_SUFFIX = re.compile(r"-[0-9]{5}-of-([0-9]{5})(\.gguf)\Z", re.IGNORECASE)


def shard_names(name: str) -> list[str]:
    """Every file of the model that `name` belongs to, the first shard first."""
    found = _SUFFIX.search(name)
    if not found or int(found[1]) == 0:
        return [name]
    stem, count = name[: found.start()], int(found[1])
    return [f"{stem}-{index:05}-of-{count:05}{found[2]}" for index in range(1, count + 1)]


def model_stem(name: str) -> str:
    """`name` without its shard number and extension."""
    return re.sub(r"(?i)\.gguf\Z", "", _SUFFIX.sub("", name))
