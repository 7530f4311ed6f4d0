"""Saved states on disk, for `--cache`. An entry that cannot be trusted is a miss."""

import hashlib
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from specdec_cli import _storage
from specdec_cli.backend._saved import SavedState
from specdec_cli.decoding._prefix import shared_length

VERSION = 1
# Version, tokens, reusable tokens, chunked tokens, whether trimmable. Then come the tokens, the
# state, and a CRC-32 of the key and all that came before.
_HEADER = struct.Struct("<IIII?")
_CHECKSUM = struct.Struct("<I")
_TOKEN = np.dtype("<i4")


class _Entry(NamedTuple):
    path: Path
    reusable: list[int]
    trimmable: bool

    def serves(self, prompt: Sequence[int]) -> int:
        shared = min(shared_length(self.reusable, prompt), len(prompt) - 1)
        return shared if self.trimmable or shared == len(self.reusable) else 0


def folder() -> Path:
    return _storage.home() / "prompts"


class StateStore:
    """`key` holds everything that decides a state's bits. All keys share `most_bytes`.

    Entries are written whole and never changed, so parallel runs need no lock.
    """

    def __init__(self, key: object, most_bytes: int) -> None:
        self._key = _digest(repr((VERSION, key)).encode())
        self._most_bytes = most_bytes

    def covers(self, prompt: Sequence[int]) -> int:
        """How many of the prompt's tokens the best entry claims to hold."""
        return max((entry.serves(prompt) for entry in self._entries()), default=0)

    def find(self, prompt: Sequence[int], *, more_than: int) -> SavedState | None:
        for entry in sorted(self._entries(), key=lambda entry: -entry.serves(prompt)):
            if entry.serves(prompt) <= more_than:
                break
            with suppress(OSError):
                try:
                    saved = self._read(entry.path)
                except (ValueError, struct.error):
                    entry.path.unlink()
                    continue
                with suppress(OSError):
                    os.utime(entry.path)
                return saved
        return None

    def keep(self, saved: SavedState, reusable: int) -> bool:
        """False if the state alone is larger than the store may be."""
        if saved.data.size > self._most_bytes:
            return False
        tokens = np.array(saved.tokens, _TOKEN)
        header = _HEADER.pack(VERSION, tokens.size, reusable, saved.chunked, saved.trimmable)
        path = folder() / f"{self._key}-{_digest(tokens.tobytes())}.state"
        folder().mkdir(parents=True, exist_ok=True)
        folder().chmod(0o700)
        outdated = [
            entry.path
            for entry in self._entries()
            if saved.trimmable and entry.reusable == saved.tokens[:reusable][: len(entry.reusable)]
        ]
        parts = (header, tokens.data, saved.data.data)
        with _storage.replacing(path) as scratch:
            scratch.touch(0o600)
            with scratch.open("wb") as file:
                file.writelines([*parts, _CHECKSUM.pack(self._checksum(*parts))])
        for old in set(outdated) - {path}:
            old.unlink(missing_ok=True)
        self._evict()
        return True

    def _entries(self) -> Iterator[_Entry]:
        for path in folder().glob(f"{self._key}-*.state"):
            with suppress(OSError, ValueError, struct.error), path.open("rb") as file:
                _, count, reusable, _, trimmable = _HEADER.unpack(file.read(_HEADER.size))
                yield _Entry(path, _read_tokens(file, count)[:reusable], trimmable)

    def _read(self, path: Path) -> SavedState:
        content = np.fromfile(path, np.uint8)
        body, checksum = content[: -_CHECKSUM.size], content[-_CHECKSUM.size :]
        version, count, _, chunked, trimmable = _HEADER.unpack_from(body.data)
        if version != VERSION or _CHECKSUM.unpack(checksum.data) != (self._checksum(body.data),):
            raise ValueError
        tokens = np.frombuffer(body, _TOKEN, count, _HEADER.size)
        return SavedState(tokens.tolist(), chunked, trimmable, body[_HEADER.size + tokens.nbytes :])

    def _checksum(self, *parts: bytes | memoryview) -> int:
        checksum = zlib.crc32(self._key.encode())
        for part in parts:
            checksum = zlib.crc32(part, checksum)
        return checksum

    def _evict(self) -> None:
        """The least recently used go first; that includes what a killed run left half written."""
        files = []
        for path in folder().iterdir():
            with suppress(OSError):
                files.append((path.stat().st_mtime_ns, path.stat().st_size, path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self._most_bytes:
                path.unlink(missing_ok=True)


def _read_tokens(file: BinaryIO, count: int) -> list[int]:
    size = min(count * _TOKEN.itemsize, os.fstat(file.fileno()).st_size)
    return list(np.frombuffer(file.read(size), _TOKEN, count).tolist())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
