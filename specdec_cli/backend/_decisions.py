"""Choices that rest on a measurement and change a model's logits, and so are made only once.

They lie apart from the calibrations, which can be deleted or taken again with no effect on tokens.
"""

import hashlib
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from specdec_cli import _storage

_VERSION = 1

Value = TypeVar("Value")


class Decision(Generic[Value]):
    def __init__(self, topic: str, key: object, kind: type[Value]) -> None:
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        self._path = _storage.home() / "decisions" / f"{topic}-{digest}.v{_VERSION}.json"
        self._format = TypeAdapter(kind)

    def read(self) -> Value | None:
        try:
            return self._format.validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, value: Value) -> bool:
        """Stores the value, and returns whether that worked."""
        try:
            with _storage.replacing(self._path) as scratch:
                scratch.write_bytes(self._format.dump_json(value))
        except OSError:
            return False
        return True
