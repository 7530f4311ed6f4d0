"""What `models` and `models rm` show."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.filesize import decimal

from specdec_cli.display._console import inert_line, stdout_console
from specdec_cli.models._removal import Removal


def print_models(models: Sequence[Mapping[str, Any]]) -> None:
    if not models:
        _say("No GGUF models were found. `specdec pull` downloads the default pair.")
        return
    origins = [
        model["origin"] + ("" if model["complete"] else ", lacks shards") for model in models
    ]
    width = max(map(len, ["Origin", *origins]))
    # No table: the name comes last and is never folded, so that it can be copied.
    _say(f"{'Size':>9}  {'Origin':{width}}  Model", "bold")
    for model, origin in zip(models, origins, strict=True):
        _say(f"{decimal(model['size_bytes']):>9}  {origin:{width}}  {model['name']}")
    total = sum(model["size_bytes"] for model in models)
    ours = sum(model["size_bytes"] for model in models if model["removable"])
    _say(
        f"{decimal(total):>9}  in all; `specdec models rm MODEL` can remove {decimal(ours)}.", "dim"
    )


def print_removal(removal: Removal) -> None:
    has_source = any(path.suffix == ".safetensors" for path in removal.paths)
    source = " and the safetensors that it was converted from" if has_source else ""
    _say(f"Removed {removal.name}{source}, which freed {decimal(removal.freed_bytes)}.")
    if removal.kept_bytes:
        _say(
            f"Kept {decimal(removal.kept_bytes)} that the Hugging Face cache still uses elsewhere."
        )


def _say(line: str, style: str | None = None) -> None:
    stdout_console().print(inert_line(line), style=style, soft_wrap=True)
