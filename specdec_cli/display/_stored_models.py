"""What `models`, `models rm` and `drafts` show."""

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


def print_drafts(target: str, active_bytes: int, drafts: Sequence[Mapping[str, Any]]) -> None:
    if not drafts:
        _say(
            f"No head fits {target}, and no model on disk or in the profiles is small enough to "
            f"pay beside the {decimal(active_bytes)} that it reads for each token. Lookup still "
            "guesses, and --draft MODEL tries any model."
        )
        return
    width = max(len(name) for name in ["Draft", *(draft["name"] for draft in drafts)])
    _say(f"{'Draft':{width}}  {'Size':>9}  On disk  Tokenizer  Flag", "bold")
    for draft in drafts:
        size = {None: "?", 0: "inside"}.get(draft["size_bytes"]) or decimal(draft["size_bytes"])
        on_disk = "yes" if draft["on_disk"] else "no"
        tokenizer = "same" if draft["same_tokenizer"] else "other"
        _say(f"{draft['name']:{width}}  {size:>9}  {on_disk:7}  {tokenizer:9}  {draft['flag']}")
    _say("Without --draft, the first that is on disk is taken.", "dim")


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
