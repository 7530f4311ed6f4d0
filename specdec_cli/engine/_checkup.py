"""Facts about this machine and about a pair, for `doctor`."""

from pathlib import Path
from typing import Any

import psutil
from huggingface_hub import constants

from specdec_cli import __version__, _storage
from specdec_cli._reporter import Reporter
from specdec_cli._settings import Settings
from specdec_cli.backend import _devices, _library
from specdec_cli.backend._cores import processor_name, usable_cores
from specdec_cli.engine._engine import Engine


def check_machine() -> dict[str, Any]:
    memory = psutil.virtual_memory()
    cpu = _devices.Device(0, "cpu", "CPU", processor_name(), memory.available, memory.total)
    shown = ("kind", "name", "description", "free_bytes", "total_bytes")
    return {
        "version": __version__,
        "build": _library.build(),
        "processor": processor_name(),
        "threads": usable_cores(),
        "devices": [
            {key: getattr(device, key) for key in shown}
            for device in (cpu, *_devices.accelerators())
        ],
        "home": _folder(_storage.home()),
        "downloads": _folder(Path(constants.HF_HUB_CACHE)),
    }


def check_models(settings: Settings, reporter: Reporter) -> dict[str, Any]:
    with Engine([settings], reporter) as engine:
        engine.load(longest_prompt=0)
        files = [engine.target_file, *engine.draft_files.values()]
        return engine.describe() | {
            "compatible": True,  # A pair that does not match was refused above.
            "bit_exact": engine.bit_exact(settings),
            "cost_curve": engine.cost_curve(),
            "memory": {
                "context": engine.context,
                "weights_bytes": sum(file.size_bytes for file in files),
                "cache_bytes": engine.context * sum(file.kv_bytes_per_token for file in files),
            },
        }


def _folder(path: Path) -> dict[str, Any]:
    files = (file for file in path.rglob("*") if file.is_file() and not file.is_symlink())
    return {"path": str(path), "size_bytes": sum(file.stat().st_size for file in files)}
