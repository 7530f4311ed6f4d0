"""Calibrations on disk. One that is missing or damaged is simply measured again."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass

from pydantic import TypeAdapter

from specdec_cli import _storage
from specdec_cli.backend import _library
from specdec_cli.backend._cores import processor_name
from specdec_cli.backend._kernels import BY_NAME, NATIVE
from specdec_cli.backend._steady import DeviceCosts
from specdec_cli.backend._weights import Weights
from specdec_cli.decoding._costs import Costs

_VERSION = 4


@dataclass(frozen=True)
class Calibration:
    """The kernels that a model runs on here, its exact batch sizes, and the costs of calls."""

    kernels: str
    exact_sizes: tuple[int, ...] | None  # None: logits may depend on the batch size.
    costs: Costs
    left_to_llama_cpp: tuple[str, ...] = ()  # By the native kernels.
    retimings: int = 0  # Costs taken on a busy machine get this many more tries on a quiet one.
    device: DeviceCosts | None = None  # None on the CPU, where calls are not kept steady.
    version: int = _VERSION

    @property
    def batch_invariant(self) -> bool:
        """Whether no way of cutting a text into calls can change its logits."""
        return self.kernels == NATIVE.name and not self.left_to_llama_cpp

    @property
    def padding_cost(self) -> float | None:
        """Returns, on a device, the time of a plain step over that of an unpadded one."""
        if not (self.device and self.exact_sizes):
            return None
        return self.device.by_size[self.exact_sizes[0]] / self.device.by_size[1]


_FORMAT = TypeAdapter(Calibration)


class CalibrationCache:
    def __init__(self, weights: Weights, threads: int, purpose: object) -> None:
        machine = (processor_name(), _library.build_fingerprint(), str(weights.placement), threads)
        key = repr((_VERSION, weights.file.fingerprint, machine, purpose)).encode()
        self._path = (
            _storage.home() / "calibration" / f"{hashlib.sha256(key).hexdigest()[:32]}.json"
        )

    def read(self) -> Calibration | None:
        try:
            stored = _FORMAT.validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            return None
        by_size, exact = stored.costs.by_size, stored.exact_sizes
        sound = (
            stored.kernels in BY_NAME
            and list(by_size) == list(range(1, len(by_size) + 1))
            and 0 < len(by_size) <= BY_NAME[stored.kernels].largest_batch
            and all(0 < seconds < math.inf for seconds in by_size.values())
            and 0 < stored.costs.prefill_per_token < math.inf
            and 0 <= stored.costs.per_row_and_token < math.inf
            and (exact is None or (exact and list(exact) == sorted(set(exact) & set(by_size))))
            and (stored.device is None or _covers(stored.device, stored))
        )
        return stored if sound else None

    def write(self, calibration: Calibration) -> None:
        with suppress(OSError), _storage.replacing(self._path) as scratch:
            scratch.write_bytes(_FORMAT.dump_json(calibration))


def _covers(device: DeviceCosts, calibration: Calibration) -> bool:
    sizes = (1, *(calibration.exact_sizes or calibration.costs.by_size))
    seconds = [device.by_size.get(size, 0) for size in sizes]
    return all(0 < each < math.inf for each in seconds) and 0 <= device.change < math.inf
