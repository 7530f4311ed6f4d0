"""Picks, from the names of a repository's files, those that a reference asks for."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from specdec_cli._errors import BadInput
from specdec_cli.models._reference import HubReference
from specdec_cli.models.gguf._shards import model_stem, shard_names

_QUANT = re.compile(
    r"(?<![A-Z0-9])(?:UD-)?(?:[IT]?Q[0-9](?:_[A-Z0-9]{1,3})*|(?:BF|FP?)(?:16|32)|(?:MX|NV)FP4(?:_MOE)?)"
    r"(?![A-Z0-9])"
)
_NOT_A_MODEL = re.compile(r"mmproj|^(mtp|eagle3?|dflash)[-_]|imatrix\.gguf$", re.IGNORECASE)


def gguf_models(names: Collection[str]) -> list[str]:
    """The first file of each language model, whether or not that shard is present."""
    return sorted(
        {
            shard_names(name)[0]
            for name in names
            if name.lower().endswith(".gguf") and not _NOT_A_MODEL.search(PurePosixPath(name).name)
        }
    )


def select_gguf(names: Collection[str], reference: HubReference, quant: str) -> list[str]:
    """Every shard of the model asked for. Some of them may be absent from `names`."""
    models = gguf_models(names)
    if reference.file:
        shards = shard_names(reference.file)
        if not any(shard in names for shard in shards):
            raise BadInput(
                f"{reference.repo} has no file {reference.file}. "
                f"Its models: {', '.join(models) or 'none in GGUF format'}."
            )
        return shards

    wanted = _spelled_one_way(quant)
    matches = [name for name in models if quant_of(name) == wanted] or [
        name for name in models if quant_of(name) == f"UD-{wanted}"
    ]
    if not matches:
        present = sorted({quant_of(name) or name for name in models})
        raise BadInput(
            f"{reference.repo} has no {quant} model. It has {', '.join(present)}. "
            f"Name one as {reference.repo}:QUANT or {reference.repo}/FILE.gguf."
        )
    if len({model_stem(PurePosixPath(name).name).lower() for name in matches}) > 1:
        raise BadInput(
            f"{reference.repo} has several {quant} models: {', '.join(matches)}. "
            f"Name one, as in {reference.repo}/{matches[0]}."
        )
    # Some publishers offer the same model both whole and split.
    return min(
        map(shard_names, matches), key=lambda files: (set(files) - set(names) != set(), len(files))
    )


def quant_of(name: str) -> str | None:
    """The last quantization that a file's path names."""
    found = _QUANT.findall(model_stem(name).upper())
    return _spelled_one_way(found[-1]) if found else None


def _spelled_one_way(quant: str) -> str:
    return {"FP16": "F16", "FP32": "F32"}.get(quant, quant)
