"""Parses the front of one GGUF file. gguf.GGUFReader takes seconds and trusts every count."""

import hashlib
import math
import mmap
import struct
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from gguf import GGML_QUANT_SIZES

from specdec_cli._errors import BadInput
from specdec_cli.models._space import format_size
from specdec_cli.models.gguf._shards import shard_names

TOKENS_KEY = "tokenizer.ggml.tokens"
MAX_HEADER_BYTES = 256 * 2**20
MAX_ENTRIES = 2**17  # keys, or tensors
MAX_ARRAY_ITEMS = 2**23  # in all arrays together

_NUMBER_FORMATS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_SAMPLES, _SAMPLE_BYTES = 32, 4096
_AGAIN = "Delete it and download it again."


@dataclass(frozen=True)
class GgufFile:
    metadata: dict[str, Any]  # Of the lists of strings, only the tokens are kept, as bytes.
    tensor_sizes: dict[str, int]  # in values
    tensor_bytes: dict[str, int]
    size_bytes: int
    digest: bytes


class _Truncated(Exception):
    pass


class _Corrupt(Exception):
    pass


def read_gguf(path: Path) -> GgufFile:
    try:
        _check_kind(path)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _Parser(data).parse()
    except FileNotFoundError:
        raise BadInput(f"The model file {path} does not exist. Check the path.") from None
    except OSError as error:
        raise BadInput(
            f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
        ) from None
    except _Truncated as error:
        raise BadInput(f"{path} is truncated: {error}. {_AGAIN}") from None
    except _Corrupt as error:
        raise BadInput(f"{path} is corrupt: {error}. {_AGAIN}") from None


def is_damaged(path: Path) -> bool:
    try:
        read_gguf(path)
    except BadInput:
        return True
    return False


def is_damaged_model(first: Path) -> bool:
    return any(is_damaged(first.with_name(name)) for name in shard_names(first.name))


def _check_kind(path: Path) -> None:
    if path.is_dir():
        raise BadInput(f"{path} is a folder, not a GGUF file. Name a file inside it.")
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is a pipe or a device. Save the model to a file first.")
    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith(b"GGUF"):
        return
    if not start:
        raise BadInput(f"{path} is empty. {_AGAIN}")
    if start.startswith(b"version https://git-lfs"):
        raise BadInput(f"{path} is a Git LFS pointer, not the model. Run `git lfs pull`.")
    if b"<html" in start.lower() or b"<!doctype html" in start.lower():
        raise BadInput(
            f"{path} is an HTML page, not a model. Download the file itself, "
            "or let specdec fetch it as owner/repo/file.gguf."
        )
    if start[8:10] == b'{"':
        raise BadInput(f"{path} holds safetensors, not GGUF. Name its folder to convert it.")
    raise BadInput(f"{path} is not a GGUF file. Name a model in GGUF format.")


class _Parser:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._at = 4
        self._items = 0

    def parse(self) -> GgufFile:
        version, tensor_count, key_count = self._numbers("IQQ")
        if version not in (2, 3):
            raise _Corrupt(f"it claims GGUF version {version}, and 2 and 3 are supported")
        if max(tensor_count, key_count) > MAX_ENTRIES:
            raise _Corrupt(f"it claims {tensor_count:,} tensors and {key_count:,} keys")
        metadata = {}
        for _ in range(key_count):
            key = self._text()
            metadata[key] = self._value(key)
        sizes, stored, offsets = self._tensor_table(tensor_count)

        alignment = metadata.get("general.alignment", 32)
        if not isinstance(alignment, int) or alignment < 1:
            raise _Corrupt("its alignment is not a positive number")
        data_start = self._at + -self._at % alignment
        needed = data_start + max(
            (at + stored.get(name, 0) for name, at in offsets.items()), default=0
        )
        if sizes and needed > len(self._data):
            raise _Truncated(
                f"{format_size(needed - len(self._data))} of {format_size(needed)} are missing"
            )
        # llama.cpp may know newer types than the gguf package. Such a tensor ends at the next.
        names = sorted(offsets, key=offsets.__getitem__)
        edges = pairwise([*map(offsets.__getitem__, names), len(self._data) - data_start])
        stored = {name: end - at for name, (at, end) in zip(names, edges, strict=True)} | stored
        return GgufFile(metadata, sizes, stored, len(self._data), self._digest())

    def _tensor_table(self, count: int) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
        """Returns each tensor's values, its bytes if its type is known, and its offset."""
        sizes, stored, offsets = {}, {}, {}
        for _ in range(count):
            name = self._text()
            (dimensions,) = self._numbers("I")
            if dimensions > 4:
                raise _Corrupt(f"a tensor claims {dimensions:,} dimensions")
            *shape, kind, offsets[name] = self._numbers(f"{dimensions}QIQ")
            sizes[name] = math.prod(shape)
            if sizes[name] >= 2**48:
                raise _Corrupt(f"a tensor claims the shape {shape}")
            if kind in GGML_QUANT_SIZES:
                block_values, block_bytes = GGML_QUANT_SIZES[kind]
                stored[name] = sizes[name] // block_values * block_bytes
        return sizes, stored, offsets

    def _digest(self) -> bytes:
        digest = hashlib.sha256(self._data[: self._at])
        step = max(_SAMPLE_BYTES, (len(self._data) - self._at) // _SAMPLES)
        for start in range(self._at, len(self._data), step):
            digest.update(self._data[start : start + _SAMPLE_BYTES])
        return digest.digest()

    def _value(self, key: str) -> Any:
        (kind,) = self._numbers("I")
        if kind == _STRING:
            return self._text()
        if kind != _ARRAY:
            return self._numbers(self._format_of(kind))[0]
        kind, count = self._numbers("IQ")
        self._items += count
        if self._items > MAX_ARRAY_ITEMS:
            raise _Corrupt(f"it claims {count:,} items in {key[:80]!r}")
        if kind == _STRING:
            return self._strings(count, keep=key == TOKENS_KEY)
        return self._numbers(f"{count}{self._format_of(kind)}")

    def _strings(self, count: int, *, keep: bool) -> list[bytes]:
        """The hot loop: a vocabulary and its merges are half a million strings."""
        data, at, length_at = self._data, self._at, struct.Struct("<Q").unpack_from
        end = min(len(data), MAX_HEADER_BYTES)
        kept = []
        for _ in range(count):
            start = at + 8
            at = start + length_at(data, at)[0] if start <= end else start
            if at > end:
                break
            if keep:
                kept.append(data[start:at])
        self._advance(at - self._at)
        return kept

    def _text(self) -> str:
        start = self._advance(self._numbers("Q")[0])
        return self._data[start : self._at].decode(errors="replace")

    def _numbers(self, layout: str) -> tuple[Any, ...]:
        start = self._advance(struct.calcsize(f"<{layout}"))
        return struct.unpack_from(f"<{layout}", self._data, start)

    def _advance(self, size: int) -> int:
        start, self._at = self._at, self._at + size
        if self._at > MAX_HEADER_BYTES:
            raise _Corrupt(f"its header claims more than {MAX_HEADER_BYTES // 2**20} MiB")
        if self._at > len(self._data):
            raise _Truncated("it ends inside its header")
        return start

    @staticmethod
    def _format_of(kind: int) -> str:
        if kind not in _NUMBER_FORMATS:
            raise _Corrupt(f"it holds a value of unknown type {kind}")
        return _NUMBER_FORMATS[kind]
