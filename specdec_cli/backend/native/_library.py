"""Loads the kernels' library, joins it to llama.cpp, and picks the instruction set."""

import ctypes
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_bool, c_char_p, c_int32, c_size_t, c_void_p
from typing import Any, cast

from specdec_cli._errors import BadInput
from specdec_cli.backend import _library
from specdec_cli.backend._cores import available_memory
from specdec_cli.backend.native import _build

_COPY_SHARE_OF_FREE = 0.7
_CACHED_BYTES = 16 << 20  # A smaller draft does not wait for memory, so fewer bits gain nothing.
_VARIABLE = "SPECDEC_ISA"
_FORMATS = "SPECDEC_FORMATS"
_MATCHING = {"llama-cpp-python": "0.3.38", "ggml": "1.0.0"}
_REINSTALL = f"Reinstall specdec with a C++ compiler at hand ({_build.COMPILER_ADVICE})"
# As `Functions` in graph/ggml.h. The first is a C++ function.
_GGML_FUNCTIONS = (
    "_Z39ggml_backend_cpu_get_extra_buffer_typesv",
    "ggml_barrier",
    "ggml_tensor_overhead",
    "ggml_op_name",
    "ggml_type_name",
    "ggml_type_size",
    "ggml_row_size",
    "ggml_backend_buffer_name",
    "ggml_get_type_traits",
)
_SIGNATURES = {  # The result, then the arguments.
    "sources": (c_char_p,),
    "attach": (c_bool, c_void_p),
    "open": (c_void_p, c_void_p, c_size_t, c_bool, c_bool, c_bool),
    "close": (None, c_void_p),
    "use": (None, c_void_p, c_void_p),
    "open_lists": (c_void_p, c_void_p, c_void_p, c_void_p, c_size_t),
    "close_lists": (None, c_void_p),
    "used_cells": (c_size_t, c_void_p),
    "recall": (None, c_void_p, c_void_p, c_size_t),
    "left": (c_char_p, c_void_p),
    "copied_bytes": (c_size_t, c_void_p),
}
# ggml has one list of extensions for the whole process, so its calls take turns.
_turn = threading.RLock()


class Unavailable(Exception):
    """Its text says why, as a clause."""


def problem() -> str | None:
    """Why the kernels cannot be loaded, if they cannot."""
    try:
        loaded()
    except Unavailable as reason:
        return str(reason)
    return None


def runnable() -> list[str]:
    """The instruction sets that this build has and this processor runs, fastest first."""
    return [name for name in _build.INSTRUCTION_SETS if _kernels(name)]


def instruction_set() -> str:
    asked = os.environ.get(_VARIABLE, "").strip().lower()
    if not asked or asked in runnable():
        return asked or runnable()[0]
    if asked not in _build.INSTRUCTION_SETS:
        cause = "specdec has no kernels for it"
    elif _finder(asked):
        cause = "this processor lacks it"
    else:
        cause = "the compiler that built specdec could not make it for this machine"
    usable = ", ".join(runnable())
    raise BadInput(f"{_VARIABLE} is {asked}, but {cause}. Unset it, or use one of: {usable}.")


def _formats() -> str:
    """With "0.2", the formats that release 0.2 left to llama.cpp stay there, and keep its text."""
    asked = os.environ.get(_FORMATS, "").strip().lower() or "all"
    if asked not in ("all", "0.2"):
        raise BadInput(f"{_FORMATS} is {asked}, but it can only be all or 0.2.")
    return asked


def identity() -> tuple[str, str, str]:
    """All that a stored measurement or KV cache depends on in these kernels."""
    return loaded().specdec_sources().decode(), instruction_set(), _formats()


def only_reference() -> bool:
    """Whether there is just the scalar code, which is far slower than llama.cpp's."""
    return runnable() == ["scalar"] and not os.environ.get(_VARIABLE)


class NativeModel:
    """What the library keeps for one model: up to `copy_bytes` of repacked weights.

    A draft may `requantize` that copy to 5 bits, and `trim` the unlikely rows of its head.
    """

    def __init__(self, copy_bytes: int, *, requantize: bool = False, trim: bool = False) -> None:
        kernels, as_0_2 = _kernels(instruction_set()), _formats() == "0.2"
        self._handle = loaded().specdec_open(kernels, copy_bytes, requantize, trim, as_0_2)
        self.trims = trim
        self.must_repack = copy_bytes > 0  # The first call does so.

    @contextmanager
    def computing(self, lists: int | None = None) -> Iterator[None]:
        loaded().specdec_use(self._handle, lists)
        try:
            yield
            self.must_repack = False
        finally:
            loaded().specdec_use(None, None)

    def recall(self, tokens: Sequence[int]) -> None:
        """Name the text of a cache that was restored, since a trimmed head depends on it."""
        with _turn:
            loaded().specdec_recall(self._handle, (c_int32 * len(tokens))(*tokens), len(tokens))

    @property
    def left_to_llama_cpp(self) -> tuple[str, ...]:
        """The kinds of node so far whose bits may depend on the batch."""
        return tuple(sorted(loaded().specdec_left(self._handle).decode().splitlines()))

    @property
    def copied_bytes(self) -> int:
        return int(loaded().specdec_copied_bytes(self._handle))

    def close(self) -> None:
        with _turn:
            loaded().specdec_close(self._handle)
            self._handle = None


def native_model(size_bytes: int, *, mapped: bool, draft: bool) -> NativeModel:
    # Unlike a mapped file, a copy cannot be paged out, so it must leave room to spare.
    fits = size_bytes < _COPY_SHARE_OF_FREE * available_memory()
    return NativeModel(
        copy_bytes=2 * size_bytes if fits and mapped else 0,
        requantize=draft and size_bytes > _CACHED_BYTES,
        trim=draft,
    )


@contextmanager
def computed_by(model: NativeModel | None, lists: int | None = None) -> Iterator[None]:
    """Graphs that run inside use these kernels, or with None only llama.cpp's.

    `lists` is the handle of the `CellLists` of a shared KV cache.
    """
    with _turn:
        if model is None:
            yield
        else:
            with model.computing(lists):
                yield


def _finder(name: str) -> Any:
    return getattr(loaded(), f"specdec_kernels_{name}", None)


def _kernels(name: str) -> int | None:
    """The address of an instruction set's kernels, if they can run here."""
    if not (find := _finder(name)):
        return None
    find.restype = c_void_p
    return cast(int | None, find())


@functools.cache
def loaded() -> ctypes.CDLL:
    if not _build.LIBRARY.exists():
        cause = f"; {_build.FAILURE} says why" if _build.FAILURE.exists() else ""
        raise Unavailable(f"they were not compiled{cause}. {_REINSTALL}")
    try:
        library = ctypes.CDLL(str(_build.LIBRARY))
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, f"specdec_{name}")
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise Unavailable(f"their library did not load ({error}). {_REINSTALL}") from error
    if library.specdec_sources().decode() != _build.sources_digest():
        raise Unavailable(f"they were compiled from other sources. {_REINSTALL}")
    if not library.specdec_attach(_ggml_functions()):
        raise Unavailable("this llama.cpp lays its tensors out in another way")
    return library


def _ggml_functions() -> ctypes.Array[c_void_p]:
    _library.load()
    installed = {
        "llama-cpp-python": _library.llama.__version__,
        "ggml": _library.ggml("ggml_version", c_char_p)().decode(),
    }
    for name, version in _MATCHING.items():
        if installed[name] != version:
            raise Unavailable(f"they were written for {name} {version}, not {installed[name]}")
    if missing := [name for name in _GGML_FUNCTIONS if not _library.exports(name)]:
        raise Unavailable(f"this build of llama.cpp does not export {missing[0]}")
    # llama.cpp copies its list of extensions when a loader first asks. Ours must not be in that
    # copy, since it holds no weights.
    registry = _library.ggml("ggml_backend_cpu_reg", c_void_p)()
    find = _library.ggml("ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)
    ctypes.CFUNCTYPE(c_void_p, c_void_p)(find(registry, b"ggml_backend_dev_get_extra_bufts"))(None)
    addresses = (ctypes.cast(_library.ggml(name, None), c_void_p) for name in _GGML_FUNCTIONS)
    return (c_void_p * len(_GGML_FUNCTIONS))(*addresses)
