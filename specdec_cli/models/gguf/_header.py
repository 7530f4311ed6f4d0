"""What a GGUF model says about itself, read and checked before any weights load."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gguf import LlamaFileType, TokenType

from specdec_cli._errors import BadInput
from specdec_cli.models.gguf._cache_size import kv_bytes_per_token
from specdec_cli.models.gguf._file import TOKENS_KEY, GgufFile, read_gguf
from specdec_cli.models.gguf._shards import model_stem, shard_names

_HEADS = {"eagle3": "EAGLE-3", "dflash": "DFlash", "gemma4-assistant": "MTP"}
_QUANT_NAMES = {
    kind.value: kind.name.removeprefix("MOSTLY_").removeprefix("ALL_") for kind in LlamaFileType
}


@dataclass(frozen=True)
class Header:
    path: Path
    name: str
    architecture: str
    size_bytes: int  # all shards
    parameters: int
    layers: int
    trained_context: int
    quant: str
    kv_bytes_per_token: int  # an estimate, for an F16 cache
    fingerprint: str  # of the header and samples of the tensor data
    tokenizer: str
    chat_template: str | None = field(repr=False)
    tokens: tuple[bytes, ...] = field(repr=False)
    padding: frozenset[int] = field(repr=False)  # ids that stand for no text
    metadata: Mapping[str, Any] = field(repr=False, compare=False)
    tensors: Mapping[str, int] = field(repr=False, compare=False)  # values in each
    head_only: str | None = None  # "MTP", "EAGLE-3" or "DFlash", if the file is no whole model
    tensor_bytes: Mapping[str, int] = field(default_factory=dict, repr=False, compare=False)


def read_header(path: Path, *, head_allowed: bool = False) -> Header:
    """The header of the model whose only or first file is `path`."""
    first = read_gguf(path)
    shards = [first, *map(read_gguf, _later_shards(path, first))]
    metadata = first.metadata
    tensors = {name: size for shard in shards for name, size in shard.tensor_sizes.items()}
    architecture = _text(metadata, "general.architecture") or "unknown"
    head_only = _head_kind(architecture, tensors)
    if head_only and not head_allowed:
        raise BadInput(
            f"{path} is only a draft head ({head_only}), which cannot answer by itself. "
            "Give it as --draft, and the model that it was trained for as --target."
        )
    _refuse_unless_language_model(path, architecture, metadata, tensors)

    trained_context = _count(metadata, f"{architecture}.context_length")
    if not trained_context:
        raise BadInput(f"{path} does not state its context length. Convert or download it again.")
    kinds = metadata.get("tokenizer.ggml.token_type")
    unused = TokenType.UNUSED.value
    return Header(
        path=path,
        name=model_stem(path.name),
        architecture=architecture,
        size_bytes=sum(shard.size_bytes for shard in shards),
        parameters=sum(tensors.values()),
        layers=_count(metadata, f"{architecture}.block_count"),
        trained_context=trained_context,
        quant=_QUANT_NAMES.get(_count(metadata, "general.file_type", -1), "unknown"),
        kv_bytes_per_token=kv_bytes_per_token(metadata, architecture, head_only=head_only == "MTP"),
        fingerprint=hashlib.sha256(b"".join(shard.digest for shard in shards)).hexdigest()[:16],
        tokenizer=_text(metadata, "tokenizer.ggml.model") or "none",
        chat_template=_text(metadata, "tokenizer.chat_template"),
        tokens=tuple(metadata[TOKENS_KEY]),
        padding=frozenset(
            [index for index, kind in enumerate(kinds) if kind == unused]
            if isinstance(kinds, tuple)
            else []
        ),
        metadata=metadata,
        tensors=tensors,
        head_only=head_only,
        tensor_bytes={name: size for shard in shards for name, size in shard.tensor_bytes.items()},
    )


def _later_shards(path: Path, first: GgufFile) -> list[Path]:
    count = _count(first.metadata, "split.count")
    if count <= 1:
        return []
    names = shard_names(path.name)
    if len(names) != count:
        raise BadInput(
            f"{path} is one of {count} shards, which are found by name. "
            f"Give them back names like model-00001-of-{count:05}.gguf."
        )
    if _count(first.metadata, "split.no") != 0:
        raise BadInput(f"{path} is a later shard. Name the first one, {names[0]}.")
    later = [path.with_name(name) for name in names[1:]]
    for shard in later:
        if not shard.exists():
            raise BadInput(f"The shard {shard} is missing. Put all {count} shards in one folder.")
    return later


def _head_kind(architecture: str, tensors: dict[str, int]) -> str | None:
    only_mtp_layers = any("nextn." in name for name in tensors) and not any(
        name.startswith("blk.0.") and "nextn." not in name for name in tensors
    )
    return _HEADS.get(architecture, "MTP" if only_mtp_layers else None)


def _refuse_unless_language_model(
    path: Path, architecture: str, metadata: dict[str, Any], tensors: dict[str, int]
) -> None:
    kind = _text(metadata, "general.type")
    if architecture == "clip" or kind == "mmproj":
        found = "an mmproj file, a projector for images or audio"
    elif kind == "adapter":
        found = "a LoRA adapter"
    elif kind == "imatrix":
        found = "an importance matrix"
    elif not tensors:
        found = "a GGUF file without weights"
    elif not isinstance(metadata.get(TOKENS_KEY), list) or not metadata[TOKENS_KEY]:
        found = "a GGUF file without a vocabulary"
    else:
        return
    raise BadInput(f"{path} is {found}. Name the language model's own GGUF file.")


def _text(metadata: dict[str, Any], key: str) -> str | None:
    value = metadata.get(key)
    return value if isinstance(value, str) and value else None


def _count(metadata: dict[str, Any], key: str, default: int = 0) -> int:
    value = metadata.get(key)
    return value if isinstance(value, int) and value >= 0 else default
