"""Which devices this build has, and which of them a model goes to."""

import ctypes
import functools
import platform
import shutil
import socket
import sys
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass

from specdec_cli._errors import BadInput, EnvironmentFailure
from specdec_cli.backend import _library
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


@dataclass(frozen=True)
class Placement:
    """With no devices, the model runs on the CPU alone."""

    devices: tuple[Device, ...] = ()
    layers: int = 0  # The last so many, of which the output is one. -1 is all of them.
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
    devices = (*_remote_devices(rpc), *_local_devices(device))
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
    return tuple(
        _describe(handle) for handle in handles if _type(handle) in (_DISCRETE_GPU, _INTEGRATED_GPU)
    )


def idle_gpu() -> str | None:
    """The kind of GPU that this machine seems to have and this build cannot use."""
    if accelerators():
        return None
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return "metal"
    tools = {"cuda": "nvidia-smi", "rocm": "rocm-smi"}
    return next((kind for kind, tool in tools.items() if shutil.which(tool)), None)


def remedy(kind: str) -> str:
    """What to do about a kind of device that is wanted and not seen."""
    if kind in built_backends():
        return (
            f"It is built for {kind}, so check the driver and variables such as "
            "CUDA_VISIBLE_DEVICES. -v shows llama.cpp's reason."
        )
    return f"To build it for {kind}: {install_command(kind)}"


def check_device(device: str, rpc: Sequence[str]) -> None:
    """Refuse what could be no device on any machine."""
    known = ["auto", "cpu", *(kind for kind in BUILD_SWITCH if kind != "rpc")]
    known += [name for gpu in accelerators() for name in (gpu.kind, gpu.name.lower())]
    if device not in known and device.rstrip("0123456789") not in known[2:]:
        raise BadInput(f"--device {device} is not one of: {', '.join(dict.fromkeys(known))}.")
    for endpoint in rpc:
        host, _, port = endpoint.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            raise BadInput(f"--rpc takes HOST:PORT, separated by commas, not {endpoint!r}.")


def _local_devices(device: str) -> Sequence[Device]:
    if device == "cpu":
        return ()
    if device == "auto":
        return [gpu for gpu in accelerators() if not gpu.integrated] or accelerators()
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


def _type(handle: int) -> int:
    return int(ggml("ggml_backend_dev_type", c_int, c_void_p)(handle))


def _describe(handle: int) -> Device:
    def text(function: str, of: int) -> str:
        return str(ggml(function, c_char_p, c_void_p)(of).decode())

    free, total = c_size_t(), c_size_t()
    memory = ggml("ggml_backend_dev_memory", None, c_void_p, c_void_p, c_void_p)
    memory(handle, ctypes.byref(free), ctypes.byref(total))
    registry = ggml("ggml_backend_dev_backend_reg", c_void_p, c_void_p)(handle)
    kind = text("ggml_backend_reg_name", registry).lower()
    return Device(
        handle,
        _KIND_OF_REGISTRY.get(kind, kind),
        text("ggml_backend_dev_name", handle),
        text("ggml_backend_dev_description", handle),
        free.value,
        total.value,
        integrated=_type(handle) == _INTEGRATED_GPU,
    )
