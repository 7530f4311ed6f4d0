"""What a benchmark ran on, in enough detail to repeat it or to compare with it."""

import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import psutil

from specdec_cli import __version__
from specdec_cli.backend._cores import processor_name
from specdec_cli.config._settings import Settings
from specdec_cli.evaluation.bench._prompts import Prompt

# The settings that decide which tokens are generated, and so which speed-ups can be compared.
WORKLOAD_SETTINGS = (
    "max_tokens",
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repeat_penalty",
    "presence_penalty",
    "frequency_penalty",
    "logit_bias",
    "seed",
    "stop",
    "system",
    "raw",
    "template_vars",
    "reasoning",
    "reasoning_budget",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "json_schema",
    "grammar",
)
PLACEMENT_SETTINGS = (
    "ctx",
    "gpu_layers",
    "draft_gpu_layers",
    "cpu_moe",
    "n_cpu_moe",
    "mmap",
    "bit_exact",
)


def describe_workload(
    settings: Settings, prompts: Sequence[Prompt], source: str, runs: int
) -> dict[str, Any]:
    values = settings.model_dump(
        mode="json", include={*WORKLOAD_SETTINGS, *PLACEMENT_SETTINGS, "kernels"}
    )
    # Scripts read these as numbers. The environment's `device` says where the layers went.
    values |= {key: -1 for key in ("gpu_layers", "draft_gpu_layers") if values[key] == "auto"}
    return {
        "settings": values,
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
        "processor": processor_name(),
        "cores": psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
    }
