"""Facts about this machine and about a pair, for `doctor`."""

from pathlib import Path
from typing import Any

import psutil

from specdec_cli import __version__, _storage
from specdec_cli._errors import EnvironmentFailure
from specdec_cli._reporter import Reporter
from specdec_cli.backend import _library
from specdec_cli.backend._cores import processor_name, usable_cores
from specdec_cli.backend.native import _library as native
from specdec_cli.backend.placement import _devices
from specdec_cli.config._settings import Settings
from specdec_cli.engine._engine import open_engine
from specdec_cli.engine.loading._files import ModelFiles
from specdec_cli.models._space import format_size
from specdec_cli.models.hub._cache import cache_root


def check_machine() -> dict[str, Any]:
    memory = psutil.virtual_memory()
    cpu = _devices.Device(0, "cpu", "CPU", processor_name(), memory.available, memory.total)
    shown = ("kind", "name", "description", "free_bytes", "total_bytes")
    return {
        "version": __version__,
        "build": _library.build(),
        "native_kernels": _native_kernels(),
        "processor": processor_name(),
        "threads": usable_cores(),
        "devices": [
            {key: getattr(device, key) for key in shown}
            for device in (cpu, *_devices.accelerators())
        ],
        "home": _folder(_storage.home()),
        "downloads": _folder(cache_root()),
    }


def check_models(settings: Settings, reporter: Reporter) -> dict[str, Any]:
    files = ModelFiles(settings, [settings], reporter)
    headers = [files.target, *files.beside_target]
    context = min(settings.ctx or settings.max_tokens + 1, files.context_limit)
    weights = sum(header.size_bytes for header in headers)
    cache = context * sum(header.kv_bytes_per_token for header in headers)
    try:
        with open_engine(files, context, batched=True) as engine:
            return engine.models.describe() | {
                "compatible": True,  # A pair that does not match was refused above.
                "bit_exact": engine.models.bit_exact,
                "parallel": engine.parallel,
                "batching": engine.batching,
                "cost_curve": engine.models.cost_curve(),
                "memory": {"context": context, "weights_bytes": weights, "cache_bytes": cache},
            }
    except EnvironmentFailure as failure:
        raise EnvironmentFailure(
            f"{failure}\nThese models need {format_size(weights)} for weights, and "
            f"{format_size(cache)} for {context} tokens of context."
        ) from failure


def _native_kernels() -> dict[str, Any]:
    problem = native.problem()
    if not problem and native.only_reference():
        problem = "this processor has only their slow reference code, which --kernels native runs"
    return {"instruction_set": None if problem else native.instruction_set(), "problem": problem}


def _folder(path: Path) -> dict[str, Any]:
    files = (file for file in path.rglob("*") if file.is_file() and not file.is_symlink())
    return {"path": str(path), "size_bytes": sum(file.stat().st_size for file in files)}
