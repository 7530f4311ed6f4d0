"""Reads the tensors of a safetensors checkpoint, a slab of rows at a time."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specdec_cli._errors import BadInput
from specdec_cli.models.convert._refusal import Unconvertible

SINGLE_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"
_MAX_JSON_BYTES = 100 * 2**20
_SLAB_VALUES = 2**23
# numpy has no bfloat16, so it travels as its bit pattern.
_STORAGE: dict[str, np.dtype[Any]] = {
    "BF16": np.dtype("<u2"),
    "F16": np.dtype("<f2"),
    "F32": np.dtype("<f4"),
}


@dataclass(frozen=True)
class Tensor:
    name: str
    path: Path
    dtype: str
    shape: tuple[int, ...]
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def slabs(self, row_multiple: int = 1) -> Iterator[NDArray[Any]]:
        """The stored values in order, each slab holding a multiple of `row_multiple` rows."""
        storage = _STORAGE[self.dtype]
        group = row_multiple * self.size // self.shape[0]
        step = max(1, _SLAB_VALUES // group) * group
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for start in range(0, self.size, step):
                data = file.read(min(step, self.size - start) * storage.itemsize)
                yield np.frombuffer(data, storage).reshape(-1, *self.shape[1:])


def cast(values: NDArray[Any], stored: str, wanted: str) -> NDArray[Any]:
    """`values` as another of BF16, F16 and F32, rounded to the nearest."""
    if stored == wanted:
        return values
    if stored == "BF16":
        values = (values.astype("<u4") << 16).view("<f4")
    if wanted == "BF16":
        bits = values.astype("<f4").view("<u4")
        values = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return values.astype(_STORAGE[wanted], copy=False)


def read_json(path: Path) -> dict[str, Any]:
    """One of the JSON files of a checkpoint."""
    try:
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise ValueError("it is too large")
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it is not a JSON object")
    except FileNotFoundError:
        raise BadInput(
            f"{path.parent} has no {path.name}, which conversion needs. "
            "Copy it from the model's repository, or use a GGUF file."
        ) from None
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"Cannot read {path}: {error}. Download it again.") from None
    return content


def weight_files(folder: Path) -> list[Path]:
    """The safetensors files that make up the model, whether or not they exist."""
    if not (folder / INDEX_FILE).exists():
        return [folder / SINGLE_FILE]
    places = read_json(folder / INDEX_FILE).get("weight_map")
    names = list(places.values()) if isinstance(places, dict) else []
    if not names or not all(isinstance(name, str) and Path(name).name == name for name in names):
        raise BadInput(f"{folder / INDEX_FILE} does not list the shards. Download it again.")
    return [folder / name for name in sorted(set(names))]


def read_tensors(folder: Path) -> dict[str, Tensor]:
    return {tensor.name: tensor for path in weight_files(folder) for tensor in _tensors_in(path)}


def _tensors_in(path: Path) -> list[Tensor]:
    try:
        with path.open("rb") as file:
            start = file.read(8)
            if start == b"version ":
                raise BadInput(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull`.")
            length = int.from_bytes(start, "little")
            if length > _MAX_JSON_BYTES:
                raise ValueError("it is not a safetensors file")
            entries = json.loads(file.read(length))
        entries.pop("__metadata__", None)
        file_size = path.stat().st_size
        return [
            _tensor(path, name, entry, 8 + length, file_size) for name, entry in entries.items()
        ]
    except FileNotFoundError:
        raise BadInput(f"The weights file {path} is missing. Download it again.") from None
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise BadInput(f"Cannot read the weights in {path}: {error}. Download it again.") from None


def _tensor(path: Path, name: str, entry: Any, data_start: int, file_size: int) -> Tensor:
    if entry["dtype"] not in _STORAGE:
        raise Unconvertible(
            f"{path} stores {name} as {entry['dtype']}, and only BF16, F16 and F32 weights can "
            "be converted"
        )
    begin, end = map(int, entry["data_offsets"])
    tensor = Tensor(name, path, entry["dtype"], tuple(map(int, entry["shape"])), data_start + begin)
    if begin < 0 or end - begin != tensor.size * _STORAGE[tensor.dtype].itemsize:
        raise ValueError(f"the size of {name} does not fit its shape")
    if data_start + end > file_size:
        raise ValueError("the file is truncated")
    return tensor
