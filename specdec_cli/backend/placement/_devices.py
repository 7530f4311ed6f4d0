"""Which devices this build has, and which of them a model goes to."""

import ctypes
import functools
import platform
import shutil
import socket
import sys
from collections.abc import Sequence
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.backend import _library
from specdec_cli.backend._cores import processor_name
from specdec_cli.backend._install import BUILD_SWITCH, built_backends, install_command
from specdec_cli.backend._library import ggml

_DISCRETE_GPU, _INTEGRATED_GPU = 1, 2  # ggml_backend_dev_type
_KIND_OF_REGISTRY = {"mtl": "metal", "hip": "rocm"}
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Device:
    handle: int
    kind: str  # "cuda", "metal", "rpc", ...
    name: str
    description: str
    free_bytes: int
    total_bytes: int
    integrated: bool = False
    bus_id: str | None = None  # The same for one card that two backends see.


class _Properties(ctypes.Structure):  # ggml_backend_dev_props
    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("memory_free", c_size_t),
        ("memory_total", c_size_t),
        ("type", c_int),
        ("device_id", c_char_p),
        ("caps", c_bool * 5),
    )


@dataclass(frozen=True)
class Placement:
    """Where a model's layers run. With no devices, they all run on the CPU."""

    devices: tuple[Device, ...] = ()
    layers: int = 0  # How many of the last layers are offloaded, the output included. -1 is all.
    cpu_experts: int = 0  # The experts of this many first layers stay on the CPU.
    split: tuple[int, ...] = ()  # Layers on each device. Without it, llama.cpp goes by free memory.

    def __str__(self) -> str:
        """Stored results are keyed by this, so it names all that can change a bit."""
        if not self.devices:
            return "cpu"
        parts = [f"{device.kind} ({device.description})" for device in self.devices]
        if self.layers >= 0:
            parts.append(f"{self.layers} layers")
        if self.split:
            parts.append(f"split {'+'.join(map(str, self.split))}")
        if self.cpu_experts:
            parts.append(f"experts of {self.cpu_experts} layers on the CPU")
        return ", ".join(parts)

    @property
    def has_gpu(self) -> bool:
        """What stands behind an RPC server is unknown, so it counts as a CPU."""
        return any(device.kind != "rpc" for device in self.devices)


def place(device: str, layers: int, rpc: Sequence[str] = ()) -> Placement:
    """A device that was asked for and is not there is an error, never a silent CPU run."""
    devices = (*_remote_devices(rpc), *_local_devices(device, layers))
    if layers > 0 and not devices and device != "cpu":
        raise EnvironmentFailure(
            "GPU layers were asked for, but this build of llama.cpp sees no GPU.\n"
            + remedy(idle_gpu() or "cuda")
        )
    return Placement(devices, layers) if devices and layers else Placement()


@functools.cache
def accelerators() -> tuple[Device, ...]:
    _library.load()
    count = ggml("ggml_backend_dev_count", c_size_t)()
    handles = map(ggml("ggml_backend_dev_get", c_void_p, c_size_t), range(count))
    type_of = ggml("ggml_backend_dev_type", c_int, c_void_p)
    gpus = (handle for handle in handles if type_of(handle) in (_DISCRETE_GPU, _INTEGRATED_GPU))
    return tuple(map(_describe, gpus))


def idle_gpu() -> str | None:
    """Returns the kind of GPU that this machine seems to have and this build cannot use."""
    if accelerators():
        return None
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return "metal"
    tools = {"cuda": "nvidia-smi", "rocm": "rocm-smi"}
    return next((kind for kind, tool in tools.items() if shutil.which(tool)), None)


def remedy(kind: str) -> str:
    """Returns what to do about a kind of device that is wanted and not seen."""
    if kind in built_backends():
        return (
            f"It is built for {kind}, so check the driver and variables such as "
            "CUDA_VISIBLE_DEVICES. -v shows llama.cpp's reason."
        )
    return f"To build it for {kind}: {install_command(kind)}"


def check_device(device: str, rpc: Sequence[str]) -> None:
    """Refuses a name or an address that could be no device on any machine."""
    known = ["auto", "cpu", *(kind for kind in BUILD_SWITCH if kind != "rpc")]
    known += [name for gpu in accelerators() for name in (gpu.kind, gpu.name.lower())]
    if device not in known and device.rstrip("0123456789") not in known[2:]:
        raise BadInput(f"--device {device} is not one of: {', '.join(dict.fromkeys(known))}.")
    for endpoint in rpc:
        host, _, port = endpoint.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            raise BadInput(f"--rpc takes HOST:PORT, separated by commas, not {endpoint!r}.")


def _local_devices(device: str, layers: int) -> Sequence[Device]:
    if device == "cpu":
        return ()
    if device == "auto":
        # The bindings always build Metal on a Mac, though its kernels are for Apple silicon.
        gpus = [gpu for gpu in accelerators() if layers > 0 or not _is_metal_on_intel(gpu)]
        return _each_card_once(gpus)
    matching = [gpu for gpu in accelerators() if device in (gpu.kind, gpu.name.lower())]
    if matching:
        return matching
    kind = device.rstrip("0123456789")
    present = ", ".join(["cpu", *(gpu.name for gpu in accelerators())])
    unseen = kind in BUILD_SWITCH and all(gpu.kind != kind for gpu in accelerators())
    raise EnvironmentFailure(
        f"--device {device}: this build of llama.cpp has no such device (it has: {present})."
        + (f"\n{remedy(kind)}" if unseen else "")
    )


def _is_metal_on_intel(gpu: Device) -> bool:
    return gpu.kind == "metal" and "Intel" in processor_name()


def _each_card_once(gpus: Sequence[Device]) -> list[Device]:
    """Returns the discrete GPUs, or else the integrated ones, as the first backend sees each."""
    cards: dict[object, Device] = {}
    for gpu in gpus:
        if not gpu.integrated:
            cards.setdefault(gpu.bus_id or gpu.name, gpu)
    # An integrated GPU may have no bus id.
    return list(cards.values()) or [gpu for gpu in gpus if gpu.kind == gpus[0].kind]


def _remote_devices(endpoints: Sequence[str]) -> list[Device]:
    return [device for endpoint in dict.fromkeys(endpoints) for device in _served_by(endpoint)]


@functools.cache
def _served_by(endpoint: str) -> tuple[Device, ...]:
    host, _, port = endpoint.rpartition(":")
    try:
        # llama.cpp's own connect has no timeout.
        socket.create_connection((host, int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise EnvironmentFailure(
            f"The RPC server {endpoint} is unreachable: {error}.\n"
            "Start ggml-rpc-server there, or correct --rpc."
        ) from error
    _library.load()
    registry = ggml("ggml_backend_reg_by_name", c_void_p, c_char_p)(b"RPC")
    if not registry:
        raise EnvironmentFailure(
            f"--rpc needs a build of llama.cpp with RPC. Reinstall: {install_command('rpc')}"
        )
    find = ggml("ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)
    add_server = ctypes.CFUNCTYPE(c_void_p, c_char_p)(
        find(registry, b"ggml_backend_rpc_add_server")
    )
    server = _library.interruptible(lambda: add_server(endpoint.encode()))
    if not server:
        raise EnvironmentFailure(
            f"{endpoint} did not answer as a llama.cpp RPC server: {_library.recent_errors()}\n"
            "Build the server from the same llama.cpp source as the bindings."
        )
    count = ggml("ggml_backend_reg_dev_count", c_size_t, c_void_p)(server)
    device_at = ggml("ggml_backend_reg_dev_get", c_void_p, c_void_p, c_size_t)
    return tuple(_describe(device_at(server, index)) for index in range(count))


def _describe(handle: int) -> Device:
    found = _Properties()
    ggml("ggml_backend_dev_get_props", None, c_void_p, c_void_p)(handle, ctypes.byref(found))
    registry = ggml("ggml_backend_dev_backend_reg", c_void_p, c_void_p)(handle)
    kind = ggml("ggml_backend_reg_name", c_char_p, c_void_p)(registry).decode().lower()
    return Device(
        handle,
        _KIND_OF_REGISTRY.get(kind, kind),
        found.name.decode(),
        found.description.decode(),
        found.memory_free,
        found.memory_total,
        integrated=found.type == _INTEGRATED_GPU,
        bus_id=found.device_id.decode() if found.device_id else None,
    )
