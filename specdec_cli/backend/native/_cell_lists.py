"""Shows the kernels where llama.cpp keeps each cell's position, so sequences can share a cache."""

import ctypes
from ctypes import c_void_p

from specdec_cli.backend._library import llama
from specdec_cli.backend.native._library import Unavailable, loaded

# C++ names, since llama.cpp's C interface tells nothing about cells.
_PLAIN_CACHE, _WINDOWED_CACHE = "_ZTV14llama_kv_cache", "_ZTV19llama_kv_cache_iswa"
_HALVES = ("_ZNK19llama_kv_cache_iswa8get_baseEv", "_ZNK19llama_kv_cache_iswa7get_swaEv")
_METHODS = (  # As `CacheMethods` in graph/cell_lists.h.
    "_ZNK14llama_kv_cache9get_cellsEi",
    "_ZNK14llama_kv_cache13get_layer_idsEv",
    "_ZNK14llama_kv_cache13get_k_storageEi",
)
_VTABLE_HEADER = 2 * ctypes.sizeof(c_void_p)


class CellLists:
    def __init__(self, memory: int, cells: int) -> None:
        """`memory` is a unified KV cache of so many `cells`."""
        kind = (c_void_p.from_address(memory).value or 0) - _VTABLE_HEADER
        caches = [memory, None]
        if kind == _address(_WINDOWED_CACHE):
            caches = [ctypes.CFUNCTYPE(c_void_p, c_void_p)(_address(h))(memory) for h in _HALVES]
        elif kind != _address(_PLAIN_CACHE):
            raise Unavailable("the model has a special kind of KV cache")
        methods = (c_void_p * len(_METHODS))(*map(_address, _METHODS))
        self.handle: int = loaded().specdec_open_lists(methods, *caches, cells)
        if not self.handle:
            raise Unavailable("this llama.cpp lays its KV cache out in another way")

    @property
    def used(self) -> int:
        """How many cells hold a token. One that sequences share counts once."""
        return int(loaded().specdec_used_cells(self.handle))

    def close(self) -> None:
        loaded().specdec_close_lists(self.handle)


def _address(symbol: str) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.in_dll(llama.llama_cpp._lib, symbol))
    except ValueError as error:
        raise Unavailable(f"this build of llama.cpp does not export {symbol}") from error
