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
from specdec_cli.backend._library import ggml

_DISCRETE_GPU, _INTEGRATED_GPU = 1, 2  # ggml_backend_dev_type
_KIND_OF_REGISTRY = {"mtl": "metal", "hip": "rocm"}
_BUILD_SWITCH = {
    "cuda": "GGML_CUDA",
    "metal": "GGML_METAL",
    "rocm": "GGML_HIP",
    "vulkan": "GGML_VULKAN",
    "sycl": "GGML_SYCL",
    "opencl": "GGML_OPENCL",
    "rpc": "GGML_RPC",
}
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
    layers: int = 0  # -1 is all of them.

    def __str__(self) -> str:
        if not self.devices:
            return "cpu"
        names = ", ".join(f"{device.kind} ({device.description})" for device in self.devices)
        return names if self.layers < 0 else f"{names}, {self.layers} layers"


def place(device: str, layers: int, rpc: Sequence[str] = ()) -> Placement:
    """A device that was asked for and is not there is an error, never a silent CPU run."""
    devices = (*_remote_devices(rpc), *_local_devices(device))
    if layers > 0 and not devices and device != "cpu":
        raise EnvironmentFailure(
            "GPU layers were asked for, but this build of llama.cpp sees no GPU.\n"
            f"For one, reinstall: {install_command(idle_gpu() or 'cuda')}"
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


def install_command(kind: str) -> str:
    switch = f'CMAKE_ARGS="-D{_BUILD_SWITCH[kind]}=ON"'
    prefix = f"$env:{switch}; &" if sys.platform == "win32" else switch
    # Under pipx, or in an environment that is not activated, a bare `pip` is another one's.
    return (
        f'{prefix} "{sys.executable}" -m pip install --force-reinstall --no-cache-dir --no-deps '
        f"llama-cpp-python=={_library.llama.__version__}"
    )


def check_device(device: str, rpc: Sequence[str]) -> None:
    """Refuse what could be no device on any machine."""
    known = ["auto", "cpu", *(kind for kind in _BUILD_SWITCH if kind != "rpc")]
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
    remedy = f"\nTo build it in: {install_command(kind)}" if kind in _BUILD_SWITCH else ""
    raise EnvironmentFailure(
        f"--device {device}: this build of llama.cpp has no such device (it has: {present})."
        + remedy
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
