"""How many of its own rollback states llama.cpp may keep for a recurrent or hybrid model."""

from specdec_cli.backend._weights import ModelFile

_FEWEST = 3
_SHARE_OF_WEIGHTS = 0.1
_ALWAYS_AFFORDABLE_BYTES = 2**28


def rollback_states(file: ModelFile, largest: int) -> int:
    """The file alone decides, never the free memory: a GPU's kernels may depend on the answer."""
    affordable = max(_SHARE_OF_WEIGHTS * file.size_bytes, _ALWAYS_AFFORDABLE_BYTES)
    return min(max(int(affordable / max(state_bytes(file), 1)), _FEWEST), largest - 1)


def state_bytes(file: ModelFile) -> int:
    """One recurrent state. It errs upwards where the header does not say which layers have one."""

    def count(key: str) -> int:
        value = file.metadata.get(f"{file.architecture}.{key}", 0)
        return int(max(value, default=0) if isinstance(value, tuple) else value)

    inner, state = count("ssm.inner_size"), count("ssm.state_size")
    convolved = inner + 2 * count("ssm.group_count") * state
    floats = (
        inner * state
        + convolved * max(count("ssm.conv_kernel") - 1, 0)
        + count("attention.head_count") * count("kda.head_dim") ** 2
        + count("embedding_length") * max(count("shortconv.l_cache") - 1, 0)
    )
    interval = count("full_attention_interval")
    return 4 * floats * (file.layers - (interval and file.layers // interval))
