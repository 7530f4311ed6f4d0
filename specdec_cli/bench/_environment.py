"""What a benchmark ran on, in enough detail to repeat it or to compare with it."""

import platform
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from specdec_cli import __version__
from specdec_cli._settings import Settings
from specdec_cli.bench._prompts import Prompt

# The settings that decide which tokens are generated, and so which speed-ups can be compared.
WORKLOAD_SETTINGS = (
    "max_tokens",
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repeat_penalty",
    "seed",
    "stop",
    "system",
    "raw",
    "template_vars",
)
_PLACEMENT_SETTINGS = ("ctx", "gpu_layers", "draft_gpu_layers", "bit_exact")


def describe_workload(
    settings: Settings, prompts: Sequence[Prompt], source: str, runs: int
) -> dict[str, Any]:
    return {
        "settings": settings.model_dump(
            mode="json", include={*WORKLOAD_SETTINGS, *_PLACEMENT_SETTINGS}
        ),
        "runs": runs,
        "prompts": {
            "source": source,
            "count": len(prompts),
            "fingerprints": [prompt.fingerprint for prompt in prompts],
        },
    }


def describe_machine() -> dict[str, Any]:
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {
            "specdec": __version__,
            "llama-cpp-python": metadata.version("llama-cpp-python"),
            "python": platform.python_version(),
        },
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
    }


def _processor() -> str:
    """Python gives the processor's own name only on Windows."""
    with suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            command = ["sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(command, text=True, timeout=5).strip()
        for line in Path("/proc/cpuinfo").read_text("utf-8", "replace").splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
