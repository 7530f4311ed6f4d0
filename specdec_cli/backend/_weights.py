"""A model's weights, loaded once for each layout that is asked for."""

import ctypes
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from specdec_cli._errors import BadInput, EnvironmentFailure, SpecdecError
from specdec_cli._reporter import Reporter
from specdec_cli.backend import _amx, _library
from specdec_cli.backend._library import llama
from specdec_cli.backend.native._library import NativeModel, native_model
from specdec_cli.backend.placement._devices import Placement

_MEMORY_WORDS = ("alloc", "out of memory", "mmap failed")
EXPERT_TENSORS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"  # What llama.cpp's --cpu-moe moves.


class _TensorOverride(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


class ModelFile(Protocol):
    @property
    def path(self) -> Path: ...
    @property
    def name(self) -> str: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def size_bytes(self) -> int: ...
    @property
    def kv_bytes_per_token(self) -> int: ...
    @property
    def parameters(self) -> int: ...
    @property
    def layers(self) -> int: ...
    @property
    def trained_context(self) -> int: ...
    @property
    def tensors(self) -> Mapping[str, int]: ...
    @property
    def tensor_bytes(self) -> Mapping[str, int]: ...
    @property
    def architecture(self) -> str: ...
    @property
    def metadata(self) -> Mapping[str, Any]: ...


class Weights:
    def __init__(
        self,
        file: ModelFile,
        placement: Placement,
        reporter: Reporter,
        *,
        mmap: bool = True,
        draft: bool = False,
        with_head: bool = False,
    ) -> None:
        self.file = file
        self.placement = placement
        self.reporter = reporter
        self.mapped = mmap
        self.draft = draft  # Its arithmetic cannot change the output.
        self.with_head = with_head  # The file is a draft head, or its MTP layers are wanted.
        self._loaded: dict[bool, int] = {}
        self._native: NativeModel | None = None

    @property
    def has_experts(self) -> bool:
        return any(re.search(EXPERT_TENSORS, name) for name in self.file.tensors)

    def sliding_window(self, repack: bool) -> int:
        """Returns the length of the attention window, or 0 if no text can outgrow one."""
        window = int(llama.llama_model_n_swa(self.handle(repack)))
        return window if window < self.file.trained_context else 0

    def handle(self, repack: bool) -> int:
        """`repack` lets llama.cpp rearrange quantized tensors for its faster CPU kernels."""
        if repack not in self._loaded:
            with self.reporter.task(f"Loading {self.file.name}"):
                self._loaded[repack] = self._load(repack)
        return self._loaded[repack]

    def native(self) -> NativeModel:
        """Returns the native kernels for `handle(repack=False)`."""
        if not self._native:
            self._native = native_model(self.file.size_bytes, mapped=self.mapped, draft=self.draft)
        return self._native

    def unload(self, repack: bool) -> None:
        handle = self._loaded.pop(repack, None)
        if handle and _library.safe_to_free():
            if self._native and not repack:
                self._native.close()
                self._native = None
            llama.llama_model_free(handle)

    def close(self) -> None:
        for repack in list(self._loaded):
            self.unload(repack)

    def failure(self, doing: str) -> SpecdecError:
        """Returns the error for what llama.cpp has just logged."""
        reason = _library.recent_errors()
        if not any(word in reason.lower() for word in _MEMORY_WORDS):
            return BadInput(f"llama.cpp could not {doing} {self.file.path}: {reason}")
        remedy = (
            "Give --ctx, so that the layers are fitted around a cache of that size. Or reduce "
            "--gpu-layers or --draft-gpu-layers"
            if self.placement.devices
            else "Reduce --ctx or --max-tokens"
        )
        mapping = "" if self.mapped else " Without --no-mmap, the weights need not all fit."
        return EnvironmentFailure(
            f"Not enough memory to {doing} {self.file.name} on {self.placement}: {reason}\n"
            f"{remedy}, or take a smaller quantization.{mapping}"
        )

    @functools.cached_property
    def _overrides(self) -> ctypes.Array[_TensorOverride]:
        """The model keeps a pointer to this list, which ends in an empty entry."""
        overrides = (_TensorOverride * 2)()
        if count := self.placement.cpu_experts:
            pattern = rf"blk\.({'|'.join(map(str, range(count)))}){EXPERT_TENSORS}"
            cpu = _library.ggml("ggml_backend_cpu_buffer_type", ctypes.c_void_p)()
            overrides[0] = _TensorOverride(pattern.encode(), cpu)
        return overrides

    def _would_crash_in_amx(self) -> bool:
        """llama.cpp uses the AMX tiles only for quantized tensors that it has repacked."""
        sizes = self.file.tensor_bytes
        quantized = any(sizes[name] < 2 * values for name, values in self.file.tensors.items())
        if not (quantized and (problem := _amx.problem())):
            return False
        self.reporter.notice(
            f"{self.file.name} runs without llama.cpp's repacked weights. {problem}"
        )
        return True

    def _load(self, repack: bool) -> int:
        _library.load()
        handles = [device.handle for device in self.placement.devices]
        devices = (ctypes.c_void_p * (len(handles) + 1))(*handles)
        params = llama.llama_model_default_params()
        params.devices = ctypes.addressof(devices)
        params.n_gpu_layers = self.placement.layers
        params.tensor_buft_overrides = ctypes.addressof(self._overrides)
        if split := self.placement.split:
            params.tensor_split = (ctypes.c_float * llama.llama_max_devices())(*split)
        params.use_extra_bufts = repack and not self._would_crash_in_amx()
        params.load_mtp = self.with_head
        if not self.mapped:
            params.load_mode = llama.LLAMA_LOAD_MODE_NONE
        path = os.fsencode(self.file.path)
        handle = _library.interruptible(lambda: llama.llama_model_load_from_file(path, params))
        if not handle:
            raise self.failure("load")
        encodes = llama.llama_model_has_encoder(handle) and not self.with_head
        if encodes or llama.llama_model_is_diffusion(handle):
            llama.llama_model_free(handle)
            raise BadInput(f"{self.file.path} does not write left to right: choose a decoder.")
        return int(handle)
