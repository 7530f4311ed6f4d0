"""What llama-cpp-python was built for, read off its files, and how to mend or change that."""

import ctypes
import importlib.util
import mmap
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from specdec_cli.backend.native._build import LEAN_TOOLCHAIN

BUILD_SWITCH = {
    "cuda": "GGML_CUDA",
    "metal": "GGML_METAL",
    "rocm": "GGML_HIP",
    "vulkan": "GGML_VULKAN",
    "sycl": "GGML_SYCL",
    "opencl": "GGML_OPENCL",
    "rpc": "GGML_RPC",
}
_REQUIREMENT = "llama-cpp-python==0.3.38"
_CUDA_RUNTIME = (
    rb"libcudart\.so\.\d+",
    rb"libcublas\.so\.\d+",
    rb"libnccl\.so\.\d+",
    rb"cudart64_\d+\.dll",
    rb"cublas64_\d+\.dll",
)
_CUDA_DRIVER = (rb"libcuda\.so\.\d+", rb"nvcuda\.dll")


def built_backends() -> dict[str, Path]:
    """Returns the library of each kind of device that was built in, without loading any."""
    spec = importlib.util.find_spec("llama_cpp")
    package = Path(spec.origin).parent if spec and spec.origin else None
    folder = os.environ.get("LLAMA_CPP_LIB_PATH") or (package and package / "lib")
    if not folder:
        return {}
    return {
        kind: path
        for kind, switch in BUILD_SWITCH.items()
        for path in Path(folder).glob(f"*{switch.lower().replace('_', '-')}.*")
        if path.suffix != ".lib"
    }


def install_command(*kinds: str) -> str:
    """Returns the command that rebuilds the bindings for `kinds` and all that they have now."""
    switches = " ".join(
        f"-D{BUILD_SWITCH[kind]}=ON" for kind in dict.fromkeys([*kinds, *built_backends()])
    )
    variables = [f'CMAKE_TOOLCHAIN_FILE="{LEAN_TOOLCHAIN}"']
    if switches:
        variables.append(f'CMAKE_ARGS="{switches}"')
    windows = sys.platform == "win32"
    prefix = " ".join(f"$env:{each};" if windows else each for each in variables)
    # In an environment that is not activated, a bare `pip` is another one's. uv's have none.
    python = f'"{sys.executable}"'
    if importlib.util.find_spec("pip"):
        install = f"{'& ' if windows else ''}{python} -m pip install --no-cache-dir"
    else:
        install = f"uv pip install --python {python} --no-cache"
    return f"{prefix} {install} --force-reinstall --no-deps {_REQUIREMENT}"


def load_failure(failure: Exception) -> str:
    """Returns the cause and the cure. The loader names one missing library, or on Windows none."""
    backends = built_backends()
    if "cuda" in backends:
        runtime, driver = (
            _missing(backends["cuda"], each) for each in (_CUDA_RUNTIME, _CUDA_DRIVER)
        )
        if runtime or driver:
            return _cuda_advice(runtime, driver)
    kinds = " and ".join(kind for kind in backends if kind != "rpc")
    remedy = (
        f"It is built for {kinds}. Check the driver and runtime libraries for that, or rebuild it"
        if kinds
        else "Reinstall it"
    )
    return f"llama-cpp-python did not load: {failure}\n{remedy}: {install_command()}"


def _cuda_advice(runtime: list[str], driver: list[str]) -> str:
    lines = [f"llama-cpp-python is built for CUDA, and cannot load {', '.join(runtime + driver)}."]
    if runtime:
        search_path = "PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH"
        lines.append(
            f"Install NVIDIA's libraries of the same major version ({', '.join(runtime)}), as the "
            f"CUDA Toolkit does. If you have them, add their folder to {search_path}."
        )
    if driver:
        lines.append(
            f"{driver[0]} comes with NVIDIA's driver: install that, or start the container with "
            "--gpus all."
        )
    return "\n".join(lines)


def _missing(library: Path, patterns: tuple[bytes, ...]) -> list[str]:
    """Returns the libraries that `library` names and that cannot be loaded."""
    with (
        suppress(OSError, ValueError),
        library.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        names = [found[0].decode() for each in patterns if (found := re.search(each, data))]
        return [name for name in names if not _loads(name)]
    return []


def _loads(name: str) -> bool:
    try:
        ctypes.CDLL(name, winmode=0)
    except OSError:
        return False
    return True
